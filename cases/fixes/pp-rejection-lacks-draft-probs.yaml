# Takes each proposal as certain. The output's distribution is then right, with fewer accepted.
patches:
  - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin._pp_spec_rebuild_verify_input
    edits:
      - match: draft_token=flat_draft_tokens,
        append: |
          draft_probs=(
              torch.nn.functional.one_hot(draft_tokens, self.model_config.vocab_size).float()
              if spec.speculative_use_rejection_sampling
              else None
          ),
