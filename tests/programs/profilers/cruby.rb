# CRuby's own counters as the oracle, and its hard cases.
require "objspace"
require_relative "../checks"
require_relative "subjects"

def litter(count)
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
  litter(200_000)
  GC.start
  after = GC.stat
  collections = GC.disable_profiling.collections
  same after[:count] - before[:count], collections.size
  same after[:major_gc_count] - before[:major_gc_count], collections.count(&:major)
  freed = after[:total_freed_objects] - before[:total_freed_objects]
  matches (freed - 50)..(freed + 50), collections.sum(&:objects_freed)
  matches after[:heap_marked_slots]..after[:heap_live_slots], collections.last.objects_left
end

check "every allocation is accounted for, through compaction" do
  result = profile(AllocationProfiler) do
    hoard
    GC.compact
    litter(100_000)
  end
  same({ "Array" => 100_000, "Hash" => 100_000, "String" => 100_000 }, result.by_method["Object#litter"])
  same 0, result.missed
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
  matches strings..(strings + 2_000_000), result.by_method["Object#hoard"]
  matches ObjectSpace.memsize_of(@grown)..(ObjectSpace.memsize_of(@grown) + 1000), result.by_method["Object#grow"]
  same 0, result.missed
end

check "a peak between collections is seen" do
  result = profile(MemoryProfiler) { ("p" * 200_000_000).clear }
  matches 190_000_000..400_000_000, result.rss_peak - result.rss_after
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
  same Array.new(60) { |number| ["Foo::Brief#{number}", 1] }.sort, counts.sort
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
  same true, Process.wait2(child).last.success?
  same 2500, PROFILERS.map(&:disable_profiling).last.by_method["Shop#price"]["String"]
end

check "a signal handler and racing threads may switch" do
  switched = Queue.new
  trap(:USR1) { switched << profile(GC) { GC.start }.collections.size }
  Process.kill(:USR1, Process.pid)
  same 1, switched.pop
  racers = Array.new(4) do
    Thread.new do
      20.times do
        profile(MemoryProfiler) { Thread.pass }
      rescue Heapreel::Error
        next # Another thread stopped it first.
      end
    end
  end
  racers.each(&:join)
end

check "GC.stress and auto-compaction harm nothing" do
  PROFILERS.each(&:enable_profiling)
  GC.auto_compact = GC.stress = true
  3.times { Class.new { def go = [+"a", {}, 2**80, /#{self}/.match("a")] }.new.go }
  GC.auto_compact = GC.stress = false
  same [0, 0, 0], PROFILERS.map(&:disable_profiling).map(&:missed)
end

check "collections inside another tool's hook are counted as missed" do
  [MemoryProfiler, GC].each(&:enable_profiling)
  count = GC.count
  ObjectSpace.trace_object_allocations do
    GC.stress = true
    litter(10)
    GC.stress = false
  end
  count = GC.count - count
  result = GC.disable_profiling
  same count, result.collections.size + result.missed
  matches Integer, MemoryProfiler.disable_profiling.missed
end

check "a Ractor gives a result or an error" do
  Warning[:experimental] = false
  PROFILERS.each(&:enable_profiling)
  ractor = Ractor.new { [Array.new(100_000) { [] }.size, (GC.enable_profiling rescue :refused)] } # rubocop:disable Style/RescueModifier
  same [100_000, :refused], ractor.respond_to?(:value) ? ractor.value : ractor.take
  PROFILERS.each do |profiler|
    result = profiler.disable_profiling
    matches 100_000..200_000, result.allocated_objects + result.missed if profiler == AllocationProfiler
  rescue Heapreel::Error => e
    matches(/18464/, e.message)
  end
end

puts "all checked"
