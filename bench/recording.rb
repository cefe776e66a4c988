# frozen_string_literal: true

require "json"
require_relative "harness"

# What recording costs the recorded program.
RUBIES = Bench.rubies(*ENV.fetch("VERSIONS", "3.1 3.2 3.4 4.0").split)
MODES = Bench::MODES

def record(*flags) = Bench.record(*flags)
def heapreel_json(*words) = JSON.parse(IO.popen([Bench::HEAPREEL, *words, "--json"], &:read))

# The recorder's own time in each cycle's pauses, in milliseconds, and the rest of the report.
def own_times
  report = heapreel_json("report", "out")
  [report["gc"]["cycles"].map { |cycle| cycle["recorder_ms"] }, report]
end

RUBIES.each do |version, ruby|
  Bench.section("Recording on Ruby #{version}: CPU time over a plain run's") do
    File.write("trace.rb", "require 'objspace'\nObjectSpace.trace_object_allocations_start\n")
    ratios = Bench::WORKLOADS.map do |name, workload|
      run = [ruby, workload]
      costs = Bench.together({ plain: run, paused: record("--paused") + run, **Bench.in_each_mode(run) })
      traced = Bench.interleave({ plain: run, traced: [ruby, "-r./trace", workload], record: record + run }, runs: 1)
      ratio = ->(key) { Bench.ratio(costs, key, :plain, :cpu) }
      beside = format("trace_object_allocations %.2f", Bench.ratio(traced, :traced, :plain, :cpu))
      Bench.report("#{name}: record --no-frames", ratio[:record], nil, beside)
      Bench.report("#{name}: --malloc", ratio[:malloc])
      Bench.report("#{name}: --paused", ratio[:paused])
      Bench.report("#{name}: --sites", ratio[:sites])
      Bench.report("#{name}: --sites=100", ratio[:sampled])
      Bench.report("#{name}: --diagnose", ratio[:diagnose])

      own, report = own_times
      Bench.report("#{name}: share of the run spent in the hooks", own.sum / 1000 / traced[:record].first.cpu)
      bytes = heapreel_json("info", "out")["reels"].sum { |reel| reel["bytes"] }
      Bench.report("#{name}: reel bytes for each object allocated", bytes.fdiv(report["allocated"]), ..2)
      MODES.to_h { |key, _| [key, ratio[key]] }
    end
    MODES.each do |key, (flags, target)|
      mean = Bench.geometric_mean(ratios.map { |ratio| ratio[key] })
      Bench.report("record #{flags.first || "--no-frames"}, geometric mean", mean, ..target)
    end
  end

  Bench.section("Graphs of a heap that grows for a minute on Ruby #{version}") do
    # A graph is taken at the first safe point after a cycle, so the program finds its time between two of its steps.
    File.write("grow.rb", <<~RUBY)
      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      def graphs = Dir[File.join(ENV.fetch("HEAPREEL_DIR"), "reels/*/*.graph")].max
      kept = Array.new(200_000) { |index| [index.to_s] }
      after = began = now
      paused, newest = 0, graphs
      while (before = after) - began < 60
        collecting = GC.stat(:time)
        kept << Array.new(400) { |index| [index.to_s] }.last
        taken = (after = now) - before
        paused += taken - (GC.stat(:time) - collecting) / 1000.0 if taken > 0.005 && newest != (newest = graphs)
      end
      puts paused / 60
    RUBY
    Bench.run(*record("--holders=growth"), ruby, "grow.rb")
    Bench.report("share of the run spent on graphs", Float(File.read("stdout.txt")), ..0.05)
    Bench.report("graphs that the reel keeps", heapreel_json("info", "out")["reels"].first["graph_cycles"].size, ..8)
  end

  Bench.section("An old heap on Ruby #{version}") do
    File.write("old.rb", <<~RUBY)
      require "objspace"
      def seconds = Process.clock_gettime(Process::CLOCK_MONOTONIC).then { yield; Process.clock_gettime(Process::CLOCK_MONOTONIC) - _1 }
      kept = Array.new(Integer(ARGV[0])) { Object.new }
      4.times { GC.start }
      counts = Array.new(Integer(ARGV[1])) do |round|
        2000.times { [] }
        GC.start(full_mark: false)
        seconds { ObjectSpace.count_objects } if (round % 10).zero?
      end
      memory = File.read("/proc/self/status")[/VmRSS:\\s*(\\d+)/, 1].to_i * 1024
      dump = ARGV[2] ? File.open(File::NULL, "w") { |null| seconds { ObjectSpace.dump_all(output: null) } } : 0
      puts counts.compact.sort.then { _1[_1.size / 2] }, dump, memory, GC.stat(:heap_allocated_pages) * GC::INTERNAL_CONSTANTS[:HEAP_PAGE_SIZE]
    RUBY
    measure = lambda do |prefix, objects, cycles, *dump|
      Bench.run(*prefix, ruby, "old.rb", objects.to_s, cycles.to_s, *dump)
      count, dumping, memory, pages = File.readlines("stdout.txt").map(&:to_f)
      { count:, dumping:, memory:, pages:, event: prefix.any? && own_times.first.last(cycles).sum / 3000 / cycles }
    end

    old = measure.call(record, 3_000_000, 100, "dump")
    Bench.report("mean event over one count_objects", old[:event] / old[:count], ..0.1,
                 format("dump_all %.0f", old[:dumping] / old[:count]))
    plain, recorded = [[], record].map { |prefix| measure.call(prefix, 3_000_000, 20) }
    extra = recorded[:memory] - plain[:memory]
    Bench.report("recorder's memory over the heap's pages", extra / plain[:pages], ..0.1,
                 "#{(extra / (1 << 20)).round(1)} MiB beside #{(plain[:pages] / (1 << 20)).round} MiB")
    small, large = [1_000_000, 10_000_000].map { |objects| measure.call(record, objects, 50)[:event] }
    Bench.report("an event on 10 million objects over one on 1 million", large / small)
    few, many = [500, 5000].map { |cycles| measure.call(record, 200_000, cycles)[:event] * cycles }
    Bench.report("the events of 5,000 cycles over those of 500", many / few)
  end
end
