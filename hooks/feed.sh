#!/bin/sh
# Hands one Claude Code hook event to ccwatch:  feed.sh EVENT [CCWATCH_HOME PYTHON] < payload
#
# Claude Code waits for this, so it starts one small program and always exits 0.
# It prints nothing, except to stop a session that has passed stop_session_usd.
exec 2>/dev/null
trap 'exit 0' EXIT HUP INT PIPE TERM
umask 077

event=${1-} home=${2:-${CCWATCH_HOME-}} python=${3-}
# Git Bash cannot see Windows processes or detach one, so ccwatch does the work there.
if [ "${OS-}" = Windows_NT ]; then
    ccwatch hook "$event" "$home"
    exit 0
fi
if [ -z "$home" ]; then
    # The same choice as platformdirs makes.
    data=$HOME/.local/share
    [ ! -d /System/Library ] || data="$HOME/Library/Application Support"
    home=${XDG_DATA_HOME:-$data}/ccwatch
fi
spool=$home/spool config=$home/config.toml session=${CLAUDE_CODE_SESSION_ID-}

# This folder exists while stop_session_usd is set, and has a file for each session to stop.
stopped=$home/stopped
[ -d "$stopped" ] && case $event in PreToolUse | PostToolUse | PostToolUseFailure)
    may_deny=$session
    if [ -z "$session" ]; then
        # Older clients name the session only in the payload, and do not stop after a denial.
        payload=$(cat)
        session=$(printf %.200s "$payload" | sed -n 's/^{"session_id": *"\([^"]*\)".*/\1/p')
        exec <<END
$payload
END
    fi
    mark=$stopped/$session
    # If the config is newer than the mark, the limit may have been raised.
    if [ -f "$mark" ] && [ -e "$config" ] && [ ! "$config" -nt "$mark" ] && read -r reason <"$mark"; then
        printf '{"continue":false,"stopReason":%s' "$reason"
        if [ "$event" = PreToolUse ] && [ -n "$may_deny" ]; then
            printf ',"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny",'
            printf '"permissionDecisionReason":%s}' "$reason"
        fi
        printf '}\n'
    fi
esac
exec >/dev/null

# An event takes one of a fixed number of file names, which bounds the spool without listing it.
# Only the end of a long payload is kept, because the call's id and duration are there.
set -C
file= try=0
while [ $try -lt 40 ] && [ -e "$spool/.open-until" ]; do
    slot=$spool/$((($$ + try * 6151) % 16384))
    try=$((try + 1))
    [ ! -e "$slot" ] && {
        printf '%s %s\n' "$event" "$session"
        file=$slot
        # Each ingest sets this file's time a week ahead. If that has passed, nothing is collecting.
        if [ "$slot" -nt "$spool/.open-until" ]; then
            rm -f "$slot"
            file=
        else
            tail -c 65536
        fi
        true
    } >"$slot" && break
done
[ -n "$file" ] || cat

case $event in
Stop | StopFailure | SessionEnd) ;;
# A limit needs the cost during a run. So does one that may have been set since the last ingest.
PreToolUse) [ -d "$stopped" ] || { [ -e "$config" ] && [ ! "$home/hook.lock" -nt "$config" ]; } || exit 0 ;;
*) exit 0 ;;
esac

# A live daemon keeps its process id in this file and sets its time slightly ahead.
if read -r pid <"$home/daemon.pid" && kill -0 "$pid" && [ ! "$file" -nt "$home/daemon.pid" ]; then
    exit 0
fi
if [ -n "$python" ]; then set -- "$python" -P -m ccwatch; else set -- ccwatch; fi
# ccwatch records its own errors and exits 0. If it cannot even start, that is recorded here.
set -- /bin/sh -c '"$@" ingest --after-hook || [ $? -gt 128 ] ||
    printf "a hook could not run %s\n" "$*" >"$CCWATCH_HOME/hook-failed"' sh "$@"
command -v setsid && set -- setsid "$@"
trap '' HUP # Apple's nohup fails where it cannot detach from the console
CCWATCH_HOME=$home "$@" </dev/null &
