rules:
  unpinned-uses:
    config:
      policies:
        # The example workflows name this action by a placeholder and a release tag.
        "OWNER/nccl-gate": ref-pin
        "*": hash-pin
