rules:
  unpinned-uses:
    config:
      policies:
        # The example workflows name this action by a placeholder and a release tag.
        "OWNER/nccl-gate": ref-pin
        "*": hash-pin
  # The step must run the action as it was checked out, and actionlint knows only `./`.
  self-repository:
    ignore: [ci.yml]
