require "heapreel"
require "timeout"
require_relative "../checks"

class Deadline < StandardError; end

def reel_sizes = Dir["*/reels/*/*"].map { File.size(_1) }

def nothing_is_left(about)
  same [about, false, nil, false], [about, Heapreel.recording?, Heapreel.stop, GC.enable]
  raises(Errno::ECHILD) { Process.wait(-1, Process::WNOHANG) }
  before = reel_sizes
  GC.start(full_mark: false)
  same before, reel_sizes
end

# Ruby looks for an interrupt whenever a method or a block returns.
def on_returns
  TracePoint.new(:return, :c_return, :b_return) do |point|
    next unless point.path.start_with?(Heapreel::LIBRARY)

    yield [File.basename(point.path), point.lineno, point.event, point.method_id]
  end
end

check "an exception at any point of a recording goes on, and leaves nothing running" do
  record = -> { Heapreel.record("out", force: true, frames: false, holders: true) { nil } }
  places = []
  on_returns { places << _1 }.enable(&record)
  assert places.uniq.size > 40, places.uniq
  places.uniq.each do |place|
    raised = false
    trace = on_returns { |here| (raised = true) && raise(Deadline) if here == place && !raised }
    begin
      trace.enable(&record)
      assert !raised, place
    rescue Deadline
      assert raised
    end
    nothing_is_left(place)
  end
end

check "a signal handler's exception goes on while the recorder reads the heap or the command runs" do
  kept = Array.new(100_000) { Object.new }
  trap("USR1") { raise Deadline }
  12.times do |round|
    raises(Deadline) do
      Thread.new { sleep(round * 0.01) && Process.kill("USR1", Process.pid) }
      Heapreel.record("out", force: true, holders: true) { kept.size }
      sleep
    end
    nothing_is_left(round)
  end
end

check "so does a timeout" do
  12.times do |round|
    raises(Timeout::Error) do
      Timeout.timeout(0.001 + (round * 0.004)) { Heapreel.record("out", force: true, frames: false) { sleep } }
    end
    nothing_is_left(round)
  end
end

check "a thread that is killed finishes its reel" do
  inside = Queue.new
  thread = Thread.new { Heapreel.record("out", frames: false) { (inside << true) && sleep } }
  inside.pop
  thread.kill.join
  nothing_is_left(:killed)
  assert Heapreel::Command.run("info", "out", "--json").match?(/"complete": ?true/)
end

puts "all checked"
