#!/bin/bash
# Migrates a Cloudpods guest, as the --move command of `scheduler rollout run`. Needs jq, and climc as an administrator.
# Any arguments go to server-live-migrate, such as --skip-kernel-check.
set -euo pipefail

fail() { echo "$*" >&2; exit 1; }

look() {
  local found
  found=$(climc --output-format json server-show "$STEP_WORKLOAD" | jq -er '"\(.status) \(.host_id)"') || return
  read -r status host <<<"$found"
}

look
case $status in
  running | suspend) action=(server-live-migrate "$@") ;;
  ready) action=(server-migrate) ;;
  *) fail "$STEP_WORKLOAD cannot migrate while its status is $status" ;;
esac
[[ $host != "$STEP_TO" ]] || exit 0
[[ $host == "$STEP_FROM" ]] || fail "$STEP_WORKLOAD is on $host, not on $STEP_FROM"

# The region may have started the migration even if its answer was lost, so only the guest's state decides.
climc "${action[@]}" --prefer-host "$STEP_TO" "$STEP_WORKLOAD" || true
until look && [[ $status =~ ^(running|suspend|ready)$|_fail ]]; do sleep 5; done
[[ $host == "$STEP_TO" ]] || fail "$STEP_WORKLOAD is on $host, with the status $status"
