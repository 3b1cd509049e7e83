RENAMED = {"_add_request_to_queue": "_enqueue", "_graphs": "_captured"}

from sglang.srt.managers.scheduler_components import output_sender


def adapt():
    output_sender.SenderWrapper = output_sender.Sender
