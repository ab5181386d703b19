#!/usr/bin/env bash
# Keeps one comment on the pull request up to date. Failing to is only a warning: a fork's token cannot write.
set -Eeuo pipefail
trap 'echo "::warning::The comment was not written. It needs curl, jq and pull-requests write access."; exit 0' ERR

marker="<!-- nccl-gate $(sha256sum <<<"$COMMENT_KEY" | cut -c1-16) -->"
issues=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues

# The token goes through a pipe, since other users of the runner can read a command line.
api() {
  curl --fail --silent --show-error --max-time 30 --header 'Accept: application/vnd.github+json' \
    --header @<(printf 'Authorization: Bearer %s' "$COMMENT_TOKEN") "$@"
}

# Anyone can post the marker, so only a comment by a bot or a maintainer is taken for ours.
# shellcheck disable=SC2016
ours='first(.[] | select(.body | startswith($marker))
  | select(.user.type == "Bot" or (.author_association | IN("OWNER", "MEMBER", "COLLABORATOR"))) | .id)'
method=POST
url=$issues/$PULL_REQUEST/comments
for page in {1..30}; do
  comments=$(trap - ERR && api "$url?per_page=100&page=$page")
  id=$(trap - ERR && jq --arg marker "$marker" "$ours" <<<"$comments")
  if [[ -n $id ]]; then
    method=PATCH
    url=$issues/comments/$id
    break
  fi
  (($(jq length <<<"$comments") == 100)) || break
done

jq --raw-input --slurp --arg marker "$marker" '{body: ($marker + "\n" + .)}' "$COMMENT_FILE" |
  api --request "$method" --header 'Content-Type: application/json' --data-binary @- --output /dev/null "$url"
