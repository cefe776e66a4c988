# Methods are spliced and restored while another Ractor defines methods and collects them.
require "heapreel"

Warning[:experimental] = false
Ractor.new do
  loop do
    300.times { Class.new { def answer = 1 }.new.answer }
    GC.start
  end
end
30.times { Heapreel.record("inner", force: true, frames: false, probes: :require) { nil } }
puts :ok
$stdout.flush
exit!(0)
