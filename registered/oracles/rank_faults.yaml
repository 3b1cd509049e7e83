# Faults between ranks and servers, for test_ranks.py.
faults:
  one rank skips a sum:
    - patches:
        - target: sglang.srt.distributed.parallel_state.GroupCoordinator.all_reduce
          preamble: |
            if self.rank_in_group and len(input_) == 2:
                return input_
          edits: []

  ranks wait in two groups:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.process_batch_result
          preamble: |
            ranks = get_parallel()
            group = ranks.tp_group if ranks.tp_rank else ranks.world_group
            torch.distributed.barrier(group=group.cpu_group)
          edits: []

  stage sends no states:
    - patches:
        - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin._pp_send_proxy_to_next_stage
          preamble: return
          edits: []

  stage keeps rejected branches:
    - patches:
        - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin._pp_spec_commit_relayed_accept
          preamble: |
            if not self.pp_group.is_last_rank:
                return
          edits: []

  draft's keys stay behind:
    - patches:
        - target: sglang.srt.disaggregation.mooncake.conn.MooncakeKVManager._transfer_copies
          preamble: |
            if len(copies) == 4:  # The target's K and V, and the draft's.
                copies = [one for one in copies if one.src in self._local_keys.kv[:2]]
          edits: []

  heads go to the first place:
    - patches:
        - target: sglang.srt.disaggregation.mooncake.conn.MooncakeKVManager.send_kvcache_slice
          edits:
            - match: dst_head_slice_offset = dst_head_start_offset * bytes_per_head_slice_to_send
              replacement: dst_head_slice_offset = 0

  write past the pool:
    - patches:
        - target: sglang.srt.distributed.device_communicators.mooncake_transfer_engine.MooncakeTransferEngine.batch_transfer_sync
          preamble: lengths = [*lengths[:-1], 2 * lengths[-1]]; peer_buffer_addresses = [0, *peer_buffer_addresses[1:]]
          edits: []

  cached tokens stay behind:
    - patches:
        - target: sglang.srt.disaggregation.utils.MetadataBuffers.set_buf
          edits:
            - match: self.cached_tokens[req.metadata_buffer_index][0] = req.cached_tokens
              replacement: req.cached_tokens_device = 0

  an abort is never acknowledged:
    - patches:
        - target: sglang.srt.disaggregation.common.conn.CommonKVManager.is_abort_release_safe
          preamble: return False
          edits: []

  decode server waits for ever:
    - patches:
        - target: sglang.srt.disaggregation.common.conn.CommonKVReceiver._check_waiting_timeout
          preamble: return None
          edits: []

  prefill server gives up early:
    - patches:
        - target: sglang.srt.disaggregation.common.conn.CommonKVSender._check_bootstrap_timeout
          edits:
            - match: elapsed = time.time() - start
              append: elapsed += 1

  ready before every rank has registered:
    - patches:
        - target: sglang.srt.disaggregation.common.conn.CommonKVBootstrapServer._is_ready
          preamble: return self._registered_count > 0
          edits: []

  the room is taken for the rank:
    - patches:
        - target: sglang.srt.disaggregation.decode.DecodePreallocQueue._resolve_prefill_dp_rank
          edits:
            - match: prefill_info.follow_bootstrap_room
              replacement: "True"

  nothing is reserved:
    - patches:
        - target: sglang.srt.disaggregation.decode.DecodePreallocQueue._active_reserved_tokens
          preamble: return 0
          edits: []

  first mask stays behind:
    - patches:
        - target: sglang.srt.disaggregation.utils.MetadataBuffers.set_buf
          edits:
            - match: "].copy_(torch.from_numpy(chunk.token_ids))"
              replacement: "].fill_(-1)"

  cached tokens go to storage:
    - patches:
        - target: sglang.srt.disaggregation.utils.MetadataBuffers.set_buf
          edits:
            - match: self.cached_tokens[req.metadata_buffer_index][3] = req.cached_tokens_storage
              replacement: self.cached_tokens[req.metadata_buffer_index][3] = req.cached_tokens

  checksum skips the first page:
    - patches:
        - target: sglang.srt.disaggregation.decode.SchedulerDisaggregationDecodeMixin._verify_kv_checksums
          edits:
            - match: start_idx = req.kv.cache_protected_len
              append: start_idx += 1

  middle stage keeps rejected branches:
    - patches:
        - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin._pp_spec_commit_relayed_accept
          preamble: |
            if not (self.pp_group.is_first_rank or self.pp_group.is_last_rank):
                return
          edits: []

  first row of metadata is kept:
    - patches:
        - target: sglang.srt.disaggregation.prefill.maybe_release_metadata_buffer
          edits:
            - match: "if req.metadata_buffer_index >= 0:"
              replacement: "if req.metadata_buffer_index > 0:"

  a stage does not wait for its send:
    - patches:
        - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin._pp_commit_comm_work
          edits:
            - match: p2p_work.work.wait()
              replacement: pass

  the shortest request is planned for:
    - patches:
        - target: sglang.srt.disaggregation.decode.DecodePreallocQueue._need_space_for_single_req
          edits:
            - match: max_req_tokens = max(
              replacement: max_req_tokens = min(
