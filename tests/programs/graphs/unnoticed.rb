# What a program may be doing when a graph is taken. It runs with one after every cycle.
require "timeout"
require_relative "../checks"

REELS = File.join(ENV.fetch("HEAPREEL_DIR"), "reels")

def newest_graph = Dir["#{REELS}/#{Process.pid}-*/*.graph"].map { |path| File.basename(path).to_i }.max

def with_graph
  before = GC.count
  yield
  matches((before + 1).., newest_graph)
end

def collect = GC.start(full_mark: false)

# Only a cycle that an allocation starts has its graph taken in the frame with the match.
def collect_after_match
  ("a" * 12) =~ Regexp.new("(.)" * 12)
  last = GC.count + 2
  Array.new(100) while GC.count < last
end

check "no TracePoint sees it, and no redefined method runs" do
  %i[keys thread_variables []].each { |name| Thread.define_method(name) { |*| abort name.to_s } }
  Thread.define_singleton_method(:list) { abort "list" }
  Binding.define_method(:local_variables) { abort "local_variables" }
  seen = []
  trace = TracePoint.new(:call, :c_call, :b_call, :raise, :thread_begin) { |point| seen << point.method_id }
  with_graph { trace.enable { collect } }
  same [], seen - [nil, :collect, :start]
end

check "it starts no cycle, makes few objects, and leaves the collector and $! as they were" do
  count, allocated = GC.stat.values_at(:count, :total_allocated_objects)
  collect
  matches(..200, GC.stat(:total_allocated_objects) - allocated)
  same [count + 1, count + 1, false], [GC.count, newest_graph, GC.disable]
  with_graph { collect }
  same true, GC.enable
  raise "pending"
rescue RuntimeError => e
  with_graph { collect }
  same ["pending", e], [e.message, $!] # rubocop:disable Style/SpecialGlobalVars
end

check "a traced global keeps its one trace" do
  seen = []
  trace_var(:$traced) { |value| with_graph { collect } && (seen << value) }
  [1, 2].each { |value| $traced = value } # rubocop:disable Style/GlobalVars
  same [[1, 2], 1], [seen, untrace_var(:$traced).size]
end

check "a trace that takes itself off can put back all that it was given" do
  trace_var(:$paused) do
    with_graph { collect }
    untrace_var(:$paused).each { |trace| trace_var(:$paused, trace) }
  end
  [1, 2].each { |value| $paused = value } # rubocop:disable Style/GlobalVars
end

check "the groups of a match become no variables" do
  before = global_variables
  with_graph { collect_after_match }
  same [], global_variables - before
end

check "no timeout and no exception from another thread is lost" do
  5.times { |round| raises(Timeout::Error) { Timeout.timeout(0.001 * (round + 1)) { loop { collect } } } }
  ready = Queue.new
  worker = Thread.new do
    ready << true
    loop { collect }
  rescue IOError
    :caught
  end
  ready.pop
  worker.raise(IOError)
  same :caught, worker.value
end

check "a signal's handler runs, and may collect" do
  handled = 0
  trap(:USR1) { with_graph { collect } && (handled += 1) }
  sender = spawn("kill -USR1 #{Process.pid}")
  collect while handled.zero?
  Process.wait(sender)
end

check "a lazy sweep, a fiber, a walk of the heap and a finalizer" do
  with_graph { churn(100_000) }
  with_graph { Fiber.new { collect }.resume }
  with_graph { ObjectSpace.each_object(Thread) { collect } }
  with_graph { 20.times { ObjectSpace.define_finalizer(Object.new, proc { [1] * 100 }) } && collect }
end

check "compaction and stress" do
  with_graph { GC.compact }
  with_graph do
    GC.stress = true
    Array.new(3) { +"text" }
    GC.stress = false
  end
end

check "near the end of a stack, with an object of very many variables" do
  crowded = +""
  5000.times { |index| crowded.instance_variable_set("@v#{index}", crowded) }
  Fiber.new do
    depth = 0
    dive = ->(stop) { (depth += 1) == stop ? collect : [1].each { [1].sort_by { dive.call(stop) } } }
    raises(SystemStackError) { dive.call(nil) }
    deepest = depth
    [1, 2, 4, 8, 16, 32, 64].each do |spare|
      depth = 0
      dive.call(deepest - spare)
    rescue SystemStackError
      next
    end
  end.resume
  with_graph { collect }
  same 5000, crowded.instance_variables.size
end

check "a forked child has graphs of its own" do
  in_child { with_graph { 2.times { collect } } }
end

puts "all checked"
