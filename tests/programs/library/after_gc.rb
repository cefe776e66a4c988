require "heapreel"
require "objspace"
require "timeout"
require_relative "../checks"

class Kept; end
class Dropped; end

# The cycles of the block. Each that the VM counted must have come once, in order.
def cycles_of(each = nil)
  cycles = []
  GC.disable
  handle = Heapreel.after_gc do |cycle|
    cycles << cycle
    each&.call(cycle)
  end
  first = GC.count + 1
  GC.enable
  yield cycles
  GC.disable
  last = GC.count
  handle.cancel
  GC.enable
  same [*first..last], cycles.map(&:number).first(last - first + 1)
  same [0, true], [handle.missed, handle.cancelled?]
  cycles
end

check "a cycle tells what the VM's counters tell" do
  kept = Array.new(3000) { Kept.new }
  before = Time.now
  line = marked = nil
  cycle = cycles_of do
    GC.disable
    Thread.new { 5000.times { Dropped.new } }.join
    line = __LINE__.tap { GC.start }
    marked = GC.stat(:heap_marked_slots)
  end.last
  same [true, :method, __FILE__, line], [cycle.major?, cycle.reason, cycle.path, cycle.lineno]
  same [kept.size, 0], [cycle.marked_by_class["Kept"], cycle.freed_by_class["Kept"]]
  same 5000, cycle.freed_by_class["Dropped"] + cycle.marked_by_class["Dropped"]
  assert cycle.freed_by_class["Dropped"] > 4990
  same [marked, marked, cycle.freed], [cycle.marked, cycle.marked_by_class.values.sum, cycle.freed_by_class.values.sum]
  same [before, cycle.started_at, cycle.finished_at].sort, [before, cycle.started_at, cycle.finished_at]
  assert cycle.finished_at <= Time.now && cycle.pause.positive? && cycle.pause <= cycle.duration, cycle.to_h
  assert (cycle.finished_at - cycle.started_at - cycle.duration).abs < 1e-9
end

check "counts add up over minor, major and compacting cycles" do
  kept = []
  counted = []
  cycles = cycles_of do
    30.times do |step|
      GC.disable
      kept.shift(700) if (step % 10) == 9
      500.times { kept << Kept.new }
      20_000.times { Class.new.new if (_1 % 1000).zero? }
      step == 15 ? GC.compact : GC.start(full_mark: (step % 10) == 9)
      counted << [GC.count, kept.size]
    end
  end
  by_number = cycles.to_h { [_1.number, _1] }
  # From the first major cycle on. The stack may still name a few that were dropped.
  offsets = counted.drop(9).map { |number, size| by_number[number].marked_by_class["Kept"] - size }
  assert offsets.all? { _1.between?(0, 3) }, offsets
  assert cycles.count(&:major?).between?(4, 20), cycles
end

check "every object is freed once" do
  GC.start
  freed = nil
  cycles = cycles_of do
    GC.start
    freed = GC.stat(:total_freed_objects)
    churn(1_000_000)
    GC.start
    freed = GC.stat(:total_freed_objects) - freed
  end
  # The VM counts an object with a finalizer or a C structure later, once that has been dealt with.
  assert (cycles.drop(1).sum(&:freed) - freed).abs < 50, [cycles.drop(1).sum(&:freed), freed]
  lazy = cycles.select { _1.reason == :newobj }
  assert lazy.any? { _1.path.end_with?("checks.rb") }, lazy
  assert lazy.any? { _1.pause < _1.duration }
end

check "cycles come without being asked for" do
  queue = Queue.new
  handle = Heapreel.after_gc { queue << _1.number }
  GC.start
  number = GC.count
  nil until queue.pop == number
  handle.cancel
end

check "the block may allocate, collect, lock, sleep and require" do
  # In a small heap each such call sets off several cycles. Without an end to that, they would overfill the queue.
  calls = 0
  cycles_of(proc { churn(50_000) if (calls += 1) <= 20 }) { churn }
  cycles_of(proc { GC.start(full_mark: false) }) { 2.times { GC.start } }
  lock = Mutex.new
  done = 0
  work = proc do
    lock.synchronize { require "shellwords" }
    sleep 0.01
    done += 1
  end
  same cycles_of(work) { lock.synchronize { 3.times { GC.start } } }.size, done
end

check "a block that raises is said once and still called" do
  cycles_of(proc { raise NotImplementedError, "on purpose" }) { 3.times { GC.start } }
  begin
    raise "the program's own"
  rescue RuntimeError => e
    cycles_of { GC.start }
    assert $!.equal?(e) # rubocop:disable Style/SpecialGlobalVars
  end
end

check "an exception aimed at the interrupted thread reaches it" do
  collector = nil
  handle = Heapreel.after_gc do
    target = collector
    collector = nil
    target&.raise(IOError, "aimed")
  end
  raises(IOError, "aimed") do
    collector = Thread.current
    GC.start
    sleep 60
  end
  raises(Timeout::Error) { Timeout.timeout(0.05) { loop { GC.start(full_mark: false) } } }
  handle.cancel
end

check "threads and stress lose nothing" do
  cycles_of { Array.new(3) { Thread.new { churn(300_000) } }.each(&:join) }
  cycles = cycles_of do
    GC.stress = true
    10.times { Object.new }
    GC.stress = false
  end
  assert cycles.size.between?(10, 200), cycles.size
end

check "handles are independent, and cancel twice or from the block" do
  once = []
  handle = Heapreel.after_gc do |cycle|
    once << cycle
    handle.cancel
  end
  assert cycles_of { 3.times { GC.start } }.size >= 3
  same [nil, nil, 1], [handle.cancel, handle.cancel, once.size]
  raises(ArgumentError, "block") { Heapreel.after_gc }
end

check "cycles past the queue's bound are counted while a block is stuck" do
  gate = Queue.new
  seen = 0
  GC.disable
  handle = Heapreel.after_gc do
    gate.pop
    seen += 1
  end
  1100.times { GC.start(full_mark: false) }
  gate.close
  handle.cancel
  GC.enable
  same [1100, 1001], [seen + handle.missed, seen]
end

check "starting the blocks' thread may collect until the time slice ends, and starts no other" do
  ballast = Array.new(300_000) { Object.new }
  busy = Thread.new { nil while ballast }
  before = most = Thread.list.size
  handle = Heapreel.after_gc do
    GC.stress = false
    most = [most, Thread.list.size].max
  end
  2.times do
    # With a lazy sweep a cycle is always under way, so the recorder cannot hold the collector off.
    GC.stress = 0b10
    Object.new while GC.stress
  end
  handle.cancel
  ballast = nil
  busy.join
  matches 1..2, most - before
end

check "hidden cycles are counted" do
  numbers = []
  GC.disable
  handle = Heapreel.after_gc { numbers << _1.number }
  before = GC.count
  GC.enable
  # Under stress, that tool's hook collects each time it calls malloc.
  ObjectSpace.trace_object_allocations do
    GC.stress = true
    5.times { Object.new }
    GC.stress = false
  end
  GC.disable
  total = GC.count - before
  handle.cancel
  GC.enable
  same [total, numbers.uniq.sort], [numbers.size + handle.missed, numbers]
  same RUBY_VERSION < "3.4", handle.missed.positive?
end

check "a forked child gets its own cycles and none of its parent's" do
  seen = []
  handle = Heapreel.after_gc { seen << [Process.pid, _1.number] }
  churn
  GC.disable
  at_fork = GC.count
  in_child do
    2.times { GC.start }
    handle.cancel
    same [at_fork + 1, at_fork + 2], (seen.filter_map { |pid, number| number if pid == Process.pid })
    same 0, handle.missed
  end
  GC.enable
  handle.cancel
end

puts "all checked"
