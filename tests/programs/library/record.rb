require "heapreel"
require "json"
require "pathname"
require_relative "../checks"

def heapreel(*arguments) = Heapreel::Command.run(*arguments)

def reels(dir) = JSON.parse(heapreel("info", dir, "--json"))["reels"]

def frames(dir, picker = "age") = Dir["*.*.{png,ppm}", base: "#{dir}/frames/#{picker}"].sort

check "everything may be called before a start" do
  same [nil, false], [Heapreel.stop, Heapreel.recording?]
  same ENV.key?("HEAPREEL_DIR"), Heapreel.mark("nothing of our own")
  raises(ArgumentError, "label") { Heapreel.mark(nil) }
  raises(ArgumentError, "block") { Heapreel.record("out") }
end

check "a block is recorded and painted" do
  system("exit 7")
  GC.disable
  before = GC.count
  same :value, Heapreel.record(Pathname("a b/out")) { 2.times { GC.start } && :value }
  GC.enable
  same 7, Process.last_status.exitstatus
  same [[2, true]], (reels("a b/out").map { _1.values_at("cycles", "complete") })
  cycles = [1, 2].product([0, 1, 2]).map { |step, event| [before + step, event] }
  names = [[before, 3], *cycles, [before + 2, 4]].map { |cycle, event| "#{cycle.to_s.rjust(8, "0")}.#{event}.png" }
  same [names, names], [frames("a b/out"), frames("a b/out", "type")]
  same 0o700, File.stat("a b/out/reels").mode & 0o777
end

check "a block has its ledger and its samples of malloc, each time anew" do
  [true, "64K"].each do |malloc|
    kept = Heapreel.record("out", frames: false, force: true, malloc:) { Array.new(4) { "x" * (16 << 20) } }
    report = JSON.parse(heapreel("report", "out", "--json"))
    used = report["memory"]["ledgers"].values_at(0, -1).map { _1["parts"]["malloc_used"] }
    matches (60 << 20)..(68 << 20), used.last - used.first
    same [__LINE__ - 4, "String", 4], report["malloc"]["rows"].first.values_at("line", "owner", "live_samples")
    kept.each(&:clear)
  end
  raises(ArgumentError, "from 1K") { Heapreel.record("out", malloc: 1) { nil } }
end

check "an exception ends the recording and goes on" do
  raises(IOError) { Heapreel.record("out") { raise IOError } }
  same [false, true], [Heapreel.recording?, reels("out").first["complete"]]
end

check "start and stop work twice, from another folder and from a signal handler" do
  Heapreel.start("-out", picker: %i[class site], classes: [String], layout: :rows, palette: :colorblind, format: :ppm,
                         sites: true, final_gc: true, holders: true, max_size: "50M")
  raises(Heapreel::Error, "already") { Heapreel.start("other") }
  raises(Heapreel::Error, "already") { Heapreel.record("other") { nil } }
  churn(1000)
  stopped = Queue.new
  trap("USR1") { stopped << Heapreel.stop }
  folder = Dir.chdir("/") { Process.kill("USR1", Process.pid) && stopped.pop }
  same [File.absolute_path("-out"), nil], [folder, Heapreel.stop]
  assert frames(folder, "site").last.end_with?(".4.ppm")
  assert File.read("#{folder}/frames/class/legend.txt").include?("String\t")
  assert JSON.parse(heapreel("report", folder, "--json"))["live"].positive?
  same %w[-out], Dir.children(".")
end

check "a wrong option or a full folder is refused before anything is recorded" do
  raises(ArgumentError, "no picker \"colour\"") { Heapreel.start("out", picker: :colour) }
  raises(ArgumentError, "for 'layout:'") { Heapreel.start("out", layout: :spiral) }
  raises(ArgumentError, "add sites: true") { Heapreel.start("out", picker: :site) }
  raises(ArgumentError, "max_size:") { Heapreel.start("out", max_size: -1) }
  raises(ArgumentError, "sites:") { Heapreel.start("out", sites: 0) }
  raises(ArgumentError, "colour") { Heapreel.start("out", colour: :red) }
  raises(ArgumentError, "no probe called \"true\"") { Heapreel.start("out", probes: true) }
  raises(ArgumentError, "for 'probes:'") { Heapreel.start("out", probes: "gc\0\xff") }
  raises(ArgumentError, "add probes: :method") { Heapreel.start("out", methods: "Shop".encode("UTF-16LE"), probes: []) }
  raises(ArgumentError, "empty") { Heapreel.start("", force: true) }
  raises(TypeError) { Heapreel.start(nil) }
  same [], Dir.children(".")
  Heapreel.record("out") { GC.start }
  File.write("out/notes", "mine")
  raises(Heapreel::Error, "add force: true") { Heapreel.start("out") }
  raises(Heapreel::Error, "is a file") { Heapreel.start("out/notes") }
  raises(Heapreel::Error, "another folder") { Heapreel.start(ENV["HEAPREEL_DIR"], force: true) } if ENV["HEAPREEL_DIR"]
  Heapreel.record("out", force: true, frames: false) { nil }
  same [1, [], "mine"], [reels("out").size, frames("out"), File.read("out/notes")]
end

check "markers bound a range, and show in the report and the trace" do
  inside = nil
  Heapreel.record("out", frames: false) do
    GC.disable
    GC.start
    assert Heapreel.mark(:import)
    GC.start
    inside = GC.count
    Heapreel.mark("fertig ü".encode("UTF-16LE"))
    GC.start
    GC.enable
  end
  heapreel("frames", "out", "--gc", "import..fertig ü")
  same [inside] * 3, frames("out").map(&:to_i)
  heapreel("export", "out", "--to", "trace", "-o", "trace.json")
  assert [heapreel("report", "out"), File.read("trace.json", encoding: "UTF-8")].all? { _1.include?("fertig ü") }
end

check "a forked child has a reel of its own, and leaves the frames to its parent" do
  child = nil
  Heapreel.record("out") do
    child = in_child do
      GC.start
      assert Heapreel.mark("child") && Heapreel.stop
      Heapreel.record("own") { GC.start }
    end
    same [], frames("out")
  end
  same [[Process.pid, true], [child, true]].sort, reels("out").map { _1.values_at("pid", "complete") }.sort
  assert frames("out").any? && frames("own").any?
end

check "a program that ignores its children still gets frames and refusals" do
  before = trap("CHLD", "IGNORE")
  Heapreel.record("out") { GC.start }
  raises(Heapreel::Error, "not empty") { Heapreel.start("out") }
  trap("CHLD", before)
  assert frames("out").any?
end

check "count_classes agrees with the VM" do
  Object.const_set(:FREE, Class.new)
  Object.const_set(:Größe, Struct.new(:size_of))
  kept = [Array.new(1234) { Größe.new }, FREE.new, Class.new.new] # rubocop:disable Naming/AsciiIdentifiers
  kept[0][0].singleton_class
  GC.start
  GC.disable
  live = GC.stat(:heap_live_slots) + GC.stat(:heap_final_slots)
  counts = ObjectSpace.count_classes
  GC.enable
  same %i[TOTAL FREE], counts.keys.first(2)
  same [1234, 1], counts.values_at(:Größe, :"::FREE")
  same counts[:TOTAL], counts.values.drop(1).sum
  assert (counts[:TOTAL] - counts[:FREE] - live).between?(0, 20), [counts[:TOTAL] - counts[:FREE], live]
  assert counts[:"(anonymous class)"] >= 1 && counts[:String] > 1000
  in_child { same 1234, ObjectSpace.count_classes[:Größe] }
end

check "memory_usage is the resident size" do
  before = Heapreel.memory_usage
  ballast = "x" * (64 << 20)
  assert Heapreel.memory_usage - before > ballast.size / 2
  assert (Heapreel.memory_usage - (File.read("/proc/self/status")[/VmRSS:\s*(\d+)/, 1].to_i << 10)).abs < 4 << 20
end

check "all features work together" do
  require "gc_tracer"
  numbers = []
  GC.disable
  handle = Heapreel.after_gc { numbers << _1.number if Heapreel.mark("after #{_1.number}") }
  before = GC.count
  GC::Tracer.start_logging("log") do
    GC::Tracer.start_objspace_recording("film") do
      Heapreel.record("out", sites: 10) do
        3.times { GC.start || ObjectSpace.count_classes }
        handle.cancel
      end
    end
  end
  GC.enable
  same [*before + 1..before + 3], numbers
  same [3, 9, 10], [reels("out").first["cycles"], Dir.children("film/ppm").size, File.readlines("log").size]
end

puts "all checked"
