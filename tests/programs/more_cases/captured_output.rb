# Output is captured in a StringIO that is never drained. One String, which Ruby code never names, swells.
# After marinazzio/evilution#136.
require_relative "../cases/serve"
require "stringio"
$captured = StringIO.new # the cause
def quietly
  $stdout = $captured
  yield
ensure
  $stdout = STDOUT
end
50_000.times do |i|
  quietly { puts serve(i), "." * 80 } # the cause
end
