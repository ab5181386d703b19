# When a pull request changes the version in nccl-version.txt, compares the two libraries on one allocation.
name: NCCL upgrade
on:
  pull_request:
    paths: [nccl-version.txt]

permissions: {}

jobs:
  upgrade:
    # A fork's code must not run on your GPUs.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu]
    timeout-minutes: 90
    permissions:
      contents: read
      pull-requests: write # for the comment
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 2 # the merge commit and its parents
          persist-credentials: false
      - name: Fetch both libraries from NVIDIA's wheels
        id: nccl
        run: |
          old=$(git show HEAD^1:nccl-version.txt | tr -cd 0-9.)
          new=$(tr -cd 0-9. <nccl-version.txt)
          pip install --no-deps --target "$RUNNER_TEMP/old" "nvidia-nccl-cu12==$old"
          pip install --no-deps --target "$RUNNER_TEMP/new" "nvidia-nccl-cu12==$new"
          echo "version=$new" >>"$GITHUB_OUTPUT"
      - uses: OWNER/nccl-gate@v0.1.0
        with:
          command: upgrade
          args: >-
            --old "${{ runner.temp }}/old/nvidia/nccl" --new "${{ runner.temp }}/new/nvidia/nccl"
            --expect-nccl ${{ steps.nccl.outputs.version }} --tests-dir /opt/nccl-tests/build
          comment: true
