set -eux
log="$(mktemp -d)/my app.log"
for day in mon tue wed thu; do
  echo $day >"$log"
  sh rotate.sh "$log"
done
test "$(cat "$log" "$log.1" "$log.2" "$log.3" | xargs)" = "thu wed tue"
test ! -e "$log.4"
