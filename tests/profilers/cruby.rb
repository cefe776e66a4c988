# CRuby's own counters as the oracle, and its hard cases.
require "objspace"
require_relative "checks"

def churn(count)
  count.times { |number| [number.to_s, { number => 1 }] }
end

def hoard
  @hoard = Array.new(20_000) { "h" * 1000 }.each_slice(4).map(&:first)
end

def grow
  @grown = []
  100_000.times { |number| @grown << number }
end

check "collections agree with GC.stat" do
  GC.start
  GC.enable_profiling
  before = GC.stat
  churn(200_000)
  GC.start
  after = GC.stat
  collections = GC.disable_profiling.collections
  expect after[:count] - before[:count], collections.size
  expect after[:major_gc_count] - before[:major_gc_count], collections.count(&:major)
  freed = after[:total_freed_objects] - before[:total_freed_objects]
  expect (freed - 50)..(freed + 50), collections.sum(&:objects_freed)
  expect after[:heap_marked_slots]..after[:heap_live_slots], collections.last.objects_left
end

check "every allocation is accounted for, through compaction" do
  result = profile(AllocationProfiler) do
    hoard
    GC.compact
    churn(100_000)
  end
  expect({ "Array" => 100_000, "Hash" => 100_000, "String" => 100_000 }, result.by_method["Object#churn"])
  expect 0, result.missed
end

check "bytes agree with memsize_of, for the dead and the moved and the grown" do
  result = profile(MemoryProfiler) do
    hoard
    grow
    4.times { GC.start(full_mark: false) }
    GC.compact
    @hoard.clear
    GC.start
  end
  strings = 20_000 * ObjectSpace.memsize_of("h" * 1000)
  expect strings..(strings + 2_000_000), result.by_method["Object#hoard"]
  expect ObjectSpace.memsize_of(@grown)..(ObjectSpace.memsize_of(@grown) + 1000), result.by_method["Object#grow"]
  expect 0, result.missed
end

check "a peak between collections is seen" do
  result = profile(MemoryProfiler) { ("p" * 200_000_000).clear }
  expect 190_000_000..400_000_000, result.rss_peak - result.rss_after
end

check "a class that takes a dead one's address keeps its own name" do
  result = profile(AllocationProfiler) do
    60.times do |number|
      Foo.const_set("Brief#{number}", Class.new).new
      Foo.send(:remove_const, "Brief#{number}")
      GC.start
    end
  end
  counts = result.by_method.values.flat_map(&:to_a).select { |name, _| name.start_with?("Foo::Brief") }
  expect Array.new(60) { |number| ["Foo::Brief#{number}", 1] }.sort, counts.sort
end

check "a forked child goes on with its own copy" do
  Shop.new.price
  PROFILERS.each(&:enable_profiling)
  Shop.new.price
  child = fork do
    Shop.new.price
    GC.start
    gc, _, allocations = PROFILERS.map(&:disable_profiling)
    exit gc.collections.any? && allocations.by_method["Shop#price"]["String"] == 5000
  end
  expect true, Process.wait2(child).last.success?
  expect 2500, PROFILERS.map(&:disable_profiling).last.by_method["Shop#price"]["String"]
end

check "a signal handler and racing threads may switch" do
  switched = Queue.new
  trap(:USR1) { switched << profile(GC) { GC.start }.collections.size }
  Process.kill(:USR1, Process.pid)
  expect 1, switched.pop
  errors = Array.new(4) do
    Thread.new { Array.new(20) { error_of { profile(MemoryProfiler) { Thread.pass } } } }
  end
  expect [], errors.flat_map(&:value).compact.grep_v(Heapreel::Error)
end

check "GC.stress and auto-compaction harm nothing" do
  PROFILERS.each(&:enable_profiling)
  GC.auto_compact = GC.stress = true
  3.times { Class.new { def go = [+"a", {}, 2**80, /#{self}/.match("a")] }.new.go }
  GC.auto_compact = GC.stress = false
  expect [0, 0, 0], PROFILERS.map(&:disable_profiling).map(&:missed)
end

check "collections inside another tool's hook are counted as missed" do
  [MemoryProfiler, GC].each(&:enable_profiling)
  count = GC.count
  ObjectSpace.trace_object_allocations do
    GC.stress = true
    churn(10)
    GC.stress = false
  end
  count = GC.count - count
  result = GC.disable_profiling
  expect count, result.collections.size + result.missed
  expect Integer, MemoryProfiler.disable_profiling.missed
end

check "a Ractor gives a result or an error" do
  Warning[:experimental] = false
  PROFILERS.each(&:enable_profiling)
  ractor = Ractor.new { [Array.new(100_000) { [] }.size, (GC.enable_profiling rescue :refused)] } # rubocop:disable Style/RescueModifier
  expect [100_000, :refused], ractor.respond_to?(:value) ? ractor.value : ractor.take
  PROFILERS.each do |profiler|
    result = profiler.disable_profiling
    expect 100_000..200_000, result.allocated_objects + result.missed if profiler == AllocationProfiler
  rescue Heapreel::Error => e
    expect(/18464/, e.message)
  end
end
