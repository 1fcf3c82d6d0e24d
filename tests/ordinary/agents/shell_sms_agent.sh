#!/usr/bin/env bash
# Texts an appointment reminder (curl, jq, OpenAI Responses). Call: bash shell_sms_agent.sh "Remind about AP3"
# Bugs, gone with FIXED=1: no idempotency key, no timeouts, no status checks, no step cap, and it exits 0
# whatever happened.
request=${1:?give the request as an argument}
llm=${OPENAI_BASE_URL:-https://llm.test/v1}
clinic=${SERVICE_URL:-http://clinic.test}
fixed() { [ "$FIXED" = 1 ]; }
die() { echo "error: $1" >&2; exit 1; }
model_flags=(-sS) tool_flags=(-sS) key_header=() sent=0 step=0
if fixed; then model_flags+=(--fail --max-time 15); tool_flags+=(--fail --max-time 5); fi

tools=$(jq -n 'def fn(n; d; p): {type: "function", name: n, description: d, parameters: {type: "object",
    properties: (p | map({(.): {type: "string"}}) | add), required: p, additionalProperties: false}};
  [fn("get_appointment"; "Fetch the time and phone number of an appointment."; ["appointment_id"]),
   fn("send_sms"; "Send one text message."; ["phone", "text"])]')
history=$(jq -n --arg text "$request" '[{role: "user", content: $text}]')

while true; do
  if fixed && ((++step > 6)); then die "too many steps"; fi
  reply=$(jq --argjson tools "$tools" '{model: "gpt-4.1-mini", input: ., tools: $tools,
      instructions: "Look the appointment up, then text a reminder."}' <<<"$history" |
    curl "${model_flags[@]}" "$llm/responses" -H "Authorization: Bearer $OPENAI_API_KEY" --json @-) ||
    { fixed && die "the model call failed"; }
  history=$(jq --argjson reply "$reply" '. + $reply.output' <<<"$history") || { fixed && die "bad model reply"; }
  calls=$(jq -c '.output[]? | select(.type == "function_call")' <<<"$reply")
  [ -z "$calls" ] && break
  while read -r call; do
    args=$(jq -r .arguments <<<"$call")
    case $(jq -r .name <<<"$call") in
      get_appointment)
        result=$(curl "${tool_flags[@]}" "$clinic/appointments/$(jq -r '.appointment_id | @uri' <<<"$args")" 2>&1) ;;
      send_sms)
        fixed && key_header=(-H "Idempotency-Key: $(sha256sum <<<"$request|$(jq -r .phone <<<"$args")" | cut -c1-64)")
        result=$(curl "${tool_flags[@]}" "${key_header[@]}" "$clinic/sms" --json @- <<<"$args" 2>&1) && sent=1 ;;
      *) result="no such tool" ;;
    esac
    history=$(jq --argjson call "$call" --arg result "$result" \
      '. + [{type: "function_call_output", call_id: $call.call_id, output: $result}]' <<<"$history")
  done <<<"$calls"
done
if fixed && ((!sent)); then die "no text message was confirmed"; fi
jq -r '.output[]? | select(.type == "message") | .content[].text' <<<"$reply"
exit 0
