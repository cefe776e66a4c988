# frozen_string_literal: true

require_relative "harness"

# Orders with strings, hashes and arrays, some of them shared, until a dump has about ARGV[0] bytes.
HEAP = <<~'RUBY'
  require "objspace"
  class Order
    def initialize(number, customer)
      @code = "order-#{number}"
      @customer = customer
      @lines = Array.new(number % 4) { |line| { sku: "sku-#{number}-#{line}", count: line } }
    end
  end
  customers = Array.new(10_000) { |number| "customer #{number}" }
  ORDERS = Array.new(Integer(ARGV[0]) / 1_650) { |number| Order.new(number, customers[number * 7919 % 10_000]) }
  GC.start
RUBY
DUMP = 'File.open("heap.json", "w") { |file| ObjectSpace.dump_all(output: file) }'

# Times what the recorder does at exit beside its baseline, in one process.
PAUSE = <<~RUBY.freeze
  #{HEAP}
  def seconds
    start = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    yield
    Process.clock_gettime(Process::CLOCK_MONOTONIC) - start
  end
  capture = seconds { Heapreel::Native.end_reel(Heapreel::Recorder.injected, 1) }
  print capture / (seconds { GC.start } + seconds { #{DUMP} })
  $stdout.flush
  exit!(0)
RUBY

Bench.section("Importing a heap dump, on 2 threads") do
  ruby = Bench.rubies("3.4").fetch("3.4")
  Bench.run(ruby, "-e", HEAP + DUMP, ENV.fetch("DUMP_BYTES", "1000000000"))
  bytes = File.size("heap.json")
  threads = { "RAYON_NUM_THREADS" => "2" }
  costs = Bench.interleave(
    {
      import: [threads, Bench::HEAPREEL, "import", "heap.json", "-o", "out", "--force"],
      ruby: [ruby, "-rjson", "-e", 'File.foreach("heap.json") { |line| JSON.parse(line) }'],
      holders: [threads, Bench::HEAPREEL, "holders", "out"]
    }, runs: [Bench::RUNS, 3].min
  )
  seconds = ->(key) { format("%.2f s", Bench.median(costs[key].map(&:wall))) }
  Bench.report("import: times as fast as JSON.parse on each line", Bench.ratio(costs, :ruby, :import), (8..),
               "#{seconds[:import]} against #{seconds[:ruby]}, #{bytes / 1_000_000} MB")
  Bench.report("import: peak memory over the file's size", costs[:import].map(&:rss).max.fdiv(bytes), ..0.5)
  Bench.report("holders: time over that of JSON.parse on each line", Bench.ratio(costs, :holders, :ruby), ..1,
               seconds[:holders])
end

Bench.section("The pause of --holders, over one full collection and one dump_all") do
  Bench.rubies("3.1", "3.4", "4.0").each do |version, ruby|
    { "small" => "0", "1M objects" => "270000000" }.each do |heap, bytes|
      ratios = Array.new(Bench::RUNS) do
        Bench.run(Bench::HEAPREEL, "record", "-o", "out", "--force", "--no-frames", "--holders", "--",
                  ruby, "-e", PAUSE, bytes)
        Float(File.read("stdout.txt"))
      end
      Bench.report("Ruby #{version}, #{heap}", Bench.median(ratios), ..1)
    end
  end
end
