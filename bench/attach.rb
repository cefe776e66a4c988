# frozen_string_literal: true

# How long `heapreel attach` keeps a process still, and how soon `start` and `stop` reach an idle one.
require_relative "harness"

# It spins on the clock. At each USR1 it prints the longest gap since the last, and the sum of those over 0.5 ms.
WATCHER = <<~RUBY
  $stdout.sync = true
  $kept = Array.new(Integer(ARGV[0])) { Object.new }
  GC.start
  asked = false
  trap("USR1") { asked = true }
  puts "ready"
  longest = sum = 0
  last = Process.clock_gettime(Process::CLOCK_MONOTONIC, :microsecond)
  while true
    gap = Process.clock_gettime(Process::CLOCK_MONOTONIC, :microsecond) - last
    last += gap
    longest = gap if gap > longest
    sum += gap if gap > 500
    next unless asked

    asked = false
    puts [longest, sum].join(" ")
    longest = sum = 0
  end
RUBY

# The longest gap and their sum, in milliseconds, while the block runs.
def gaps(watcher)
  read = -> { Process.kill("USR1", watcher.pid) && watcher.gets.split.map { |micros| Integer(micros) / 1000.0 } }
  read.call
  yield
  read.call
end

# For each of some new processes, its gaps: left alone, at the first attach, at the next, and with a graph.
def watch(ruby, objects)
  Array.new(Bench::RUNS) do
    IO.popen([ruby, "-e", WATCHER, objects.to_s]) do |watcher|
      watcher.gets
      attach = [Bench::HEAPREEL, "attach", watcher.pid.to_s, "-o", "out", "--force", "--no-frames", "--duration", "0"]
      { alone: gaps(watcher) { Bench.run("sleep", "0.3") }, first: gaps(watcher) { Bench.run(*attach) },
        again: gaps(watcher) { Bench.run(*attach) }, graph: gaps(watcher) { Bench.run(*attach, "--holders") } }
    ensure
      Process.kill("KILL", watcher.pid)
    end
  end
end

def report_gaps(label, rounds, key, target = nil)
  longest, sum = rounds.map { |round| round[key] }.transpose.map { |values| Bench.median(values) }
  alone = Bench.median(rounds.map { |round| round[:alone][1] })
  Bench.report(label, sum, target, format("longest %<longest>.1f; left alone %<alone>.1f", longest:, alone:))
end

rubies = Bench.rubies("3.1", "3.4", "4.0")
Bench.section("attach: milliseconds that a busy thread stands still, in all") do
  rubies.each do |version, ruby|
    small, large = [0, 1_000_000].map { |objects| watch(ruby, objects) }
    report_gaps("#{version}, a small heap, the first attach", small, :first, ..20)
    report_gaps("#{version}, a small heap, a later attach", small, :again, ..20)
    report_gaps("#{version}, a million objects, the first attach", large, :first)
    report_gaps("#{version}, a million objects, with --holders", large, :graph)
  end
end

Bench.section("start and stop: seconds until an idle process has answered") do
  rubies.each do |version, ruby|
    command = [*Bench.record("--paused"), ruby, "-e", "puts; $stdout.flush; $stdin.read"]
    IO.popen(command, "r+", err: File::NULL) do |idle|
      idle.gets
      rounds = Array.new(Bench::RUNS) { %w[start stop].map { |verb| Bench.run(Bench::HEAPREEL, verb, "out").wall } }
      Bench.report("#{version}, the slower of the two", Bench.median(rounds.map(&:max)), ..1)
    end
  end
end
