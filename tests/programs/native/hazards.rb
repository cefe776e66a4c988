# Each of these has harmed a program whose malloc was sampled, or misled the samples. It is given the folder of
# hazards.so and plugin.so, and which to do.
Dir.chdir(ARGV.first)
require "./hazards"

def wait_until = (sleep(0.001) until yield)

case ARGV.last
when "destructors"
  Array.new(8) { Thread.new { allocate_after_this_thread && sleep(0.01) } }.each(&:join).clear
  wait_until { count_waiting == 8 }
  2.times { GC.start }
  # These take the memory that the threads had.
  texts = Array.new(2000) { |i| "\0".b * (200 + (i % 100 * 8)) }
  release
  wait_until { count_waiting.zero? }
  abort "a String was changed" unless texts.all? { _1.count("\0") == _1.size }
when "fork"
  hold_loaders_list
  wait_until { count_waiting == 1 }
  GC.disable
  child = fork { GC.start || exit!(0) }
  release
  abort "the child failed" unless Process.wait2(child).last.success?
when "constructor"
  File.write(ENV["GATE"] = "gate", "")
  loader = Thread.new { load_plugin }
  wait_until { Dir["waiting-*"].any? }
  2.times { GC.start }
  File.delete("gate", *Dir["waiting-*"])
  loader.join
when "allocators"
  load_plugin
  end_plugin
  new_and_delete
when "long_call"
  caller_thread = Thread.new { leak_in_long_call }
  wait_until { count_waiting == 1 }
  GC.start
  release
  caller_thread.join
end
