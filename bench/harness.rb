# frozen_string_literal: true

require "fileutils"
require "tmpdir"

# What the benchmarks share. Each times a command beside its baseline in the same run, interleaved
# and repeated, and prints the ratio beside its target. `make bench` runs every other file here.
module Bench
  ROOT = File.expand_path("..", __dir__)
  HEAPREEL = ENV.fetch("HEAPREEL", File.join(ROOT, "target/release/heapreel"))
  WORKLOADS = Dir[File.join(__dir__, "workloads/*.rb")].to_h { |path| [File.basename(path, ".rb"), path] }
  RAILS = ["/usr/bin/ruby", File.join(ROOT, "tests/programs/shop.rb")].freeze
  RUNS = Integer(ENV.fetch("RUNS", 5))
  # The ways to record, each with its flags and its target for CPU time over a plain run's.
  MODES = { record: [[], 1.03], malloc: [["--malloc"], 1.05], sampled: [["--sites=100"], 1.15],
            sites: [["--sites"], 1.3], diagnose: [["--diagnose"], 1.7] }.freeze

  # Seconds on the wall clock, CPU seconds with all children, and the peak RSS in bytes.
  Cost = Struct.new(:wall, :cpu, :rss)

  module_function

  # The paths of the Rubies with these versions, such as "3.4", by version.
  def rubies(*versions)
    paths = ENV.fetch("HEAPREEL_RUBIES").split(":")
    found = paths.to_h { |path| [IO.popen([path, "-e", "print RUBY_VERSION[/\\d+\\.\\d+/]"], &:read), path] }
    versions.to_h { |version| [version, found.fetch(version) { abort "the benchmark needs Ruby #{version}" }] }
  end

  def record(*flags, folder: "out") = [HEAPREEL, "record", "-o", folder, "--force", "--no-frames", *flags, "--"]

  # A command under each of the MODES, by its key.
  def in_each_mode(command) = MODES.transform_values { |flags, _| record(*flags) + command }

  # Runs the block in a temporary folder, under a heading.
  def section(title, &)
    puts "\n## #{title}"
    Dir.mktmpdir("heapreel-bench") { |folder| Dir.chdir(folder, &) }
  end

  # Runs a command, which may start with a Hash of environment variables, and gives its Cost.
  def run(*command)
    env = command.first.is_a?(Hash) ? command.shift : {}
    before = clocks
    ok = system(env, "time", "-f", "%M", "-o", "peak.txt", *command, out: "stdout.txt", err: "stderr.txt")
    abort "#{command.join(" ")} failed:\n#{File.read("stderr.txt")}" unless ok
    Cost.new(*clocks.zip(before).map { |now, earlier| now - earlier }, Integer(File.read("peak.txt")) * 1024)
  end

  # Runs the commands of a Hash in turn, round after round, and gives each one's Costs by its key.
  def interleave(commands, runs: RUNS)
    costs = commands.transform_values { [] }
    runs.times { |round| commands.to_a.rotate(round).each { |key, command| costs[key] << run(*command) } }
    costs
  end

  # Like `interleave`, but for CPU time on a noisy machine: the commands of a round run at once on one
  # processor, so that they take turns every few milliseconds and meet the same noise. Two rounds run at a time.
  def together(commands, runs: RUNS)
    processors = IO.popen(["taskset", "-cp", Process.pid.to_s], &:read).split(":").last.scan(/\d+/).first(2)
    rounds = runs.times.each_slice(processors.size).flat_map do |batch|
      started = batch.zip(processors).map do |round, processor|
        commands.to_h { |key, command| [key, Thread.new { run_on(processor, "#{key}-#{round}", command) }] }
      end
      started.map { |threads| threads.transform_values(&:value) }
    end
    commands.keys.to_h { |key| [key, rounds.map { |round| round[key] }] }
  end

  def run_on(processor, folder, command)
    FileUtils.mkdir_p(folder)
    ok = system("time", "-f", "%e %U %S %M", "-o", "cost.txt", "taskset", "-c", processor, *command,
                chdir: folder, %i[out err] => "#{folder}/output.txt")
    abort "#{command.join(" ")} failed:\n#{File.read("#{folder}/output.txt")}" unless ok
    wall, user, system, peak = File.read("#{folder}/cost.txt").split.map { |figure| Float(figure) }
    Cost.new(wall, user + system, peak * 1024)
  end

  # The median, over the rounds, of one command's cost over its baseline's in the same round.
  def ratio(costs, key, baseline, measure = :wall)
    median(costs[key].zip(costs[baseline]).map { |cost, base| cost[measure].fdiv(base[measure]) })
  end

  def median(values)
    sorted = values.sort
    (sorted[(sorted.size - 1) / 2] + sorted[sorted.size / 2]) / 2.0
  end

  def geometric_mean(values) = values.inject(:*)**(1.0 / values.size)

  # Prints a figure. Its target is a Range, such as `..1.05` or `3..`.
  def report(what, value, target = nil, beside = nil)
    bound = target && (target.begin ? "at least #{target.begin}" : "at most #{target.end}")
    verdict = target && "#{bound}: #{target.cover?(value) ? "met" : "MISSED"}"
    puts format("%<what>-52s %<value>8.3f  %<verdict>-24s %<beside>s", what:, value:, verdict:, beside:).rstrip
    $stdout.flush
  end

  def clocks
    times = Process.times
    [Process.clock_gettime(Process::CLOCK_MONOTONIC), times.cutime + times.cstime]
  end
end
