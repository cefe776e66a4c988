# frozen_string_literal: true

require "json"
require_relative "harness"

# How well `heapreel tune` predicts real runs. Each round records, asks, and runs unrecorded with the settings, so
# that the prediction and the run meet the same noise. Where the default budget gives no advice, the next larger
# one that names settings is taken.
PROGRAMS = Bench::WORKLOADS.merge("reports" => File.join(Bench::ROOT, "tests/programs/tune/reports.rb")).freeze
# By a figure's key: how far a real run may be from the prediction.
TOLERANCES = { "cycles" => 0.25, "peak_rss" => 0.15, "gc_time_ms" => 0.3 }.freeze
CYCLES_ALIKE = 2
COUNTER = <<~RUBY
  cycles, time = GC.count, GC.total_time
  at_exit { File.write("counted.txt", [GC.count - cycles, (GC.total_time - time) / 1e6].join(" ")) }
RUBY

# The errors of one prediction by their keys, and what else the round shows.
def round(ruby, program)
  recorded = Bench.run(*Bench.record, ruby, program)
  asked = Bench.run(Bench::HEAPREEL, "tune", "out", "--json")
  found = JSON.parse(File.read("stdout.txt"))
  larger = found["other_points"].select { |point| point["max_rss"] > found["max_rss"] }
  point = found["settings"].any? ? found : larger.first || found["other_points"].last || found
  rss = Bench.run(point["settings"], ruby, "-r./counter.rb", program).rss
  cycles, time = File.read("counted.txt").split.map { |figure| Float(figure) }
  real = { "cycles" => cycles, "peak_rss" => rss, "gc_time_ms" => time }
  errors = real.to_h { |key, figure| [key, figure.fdiv(point["predicted"][key].clamp(1..)) - 1] }
  errors.merge("cycles_off" => (cycles - point["predicted"]["cycles"]).abs, "speed" => asked.wall / recorded.wall,
               "of_budget" => rss.fdiv(point["max_rss"]), "advised" => point.equal?(found) ? point["settings"].size : 0)
end

def off_by(medians, key) = key == "cycles" && medians["cycles_off"] <= CYCLES_ALIKE ? 0 : medians[key].abs

Bench.section("tune: a real run over the prediction, less 1") do
  File.write("counter.rb", COUNTER)
  cases = Bench.rubies("3.1", "3.2", "3.3", "3.4", "4.0").flat_map do |version, ruby|
    PROGRAMS.map { |name, program| ["#{name} on #{version}", ruby, program] }
  end
  results = (cases << ["Rails on 3.1", *Bench::RAILS]).map do |name, ruby, program|
    rounds = Array.new(Bench::RUNS) { round(ruby, program) }
    medians = rounds.first.keys.to_h { |key| [key, Bench.median(rounds.map { |it| it[key] })] }
    errors = TOLERANCES.keys.map { |key| format("%<key>s %<error>+4.0f%%", key:, error: 100 * medians[key]) }
    budget = format("RSS %.2f of the budget", medians["of_budget"])
    puts "#{name.ljust(18)} #{errors.join("  ")}  #{budget}#{", advised by default" if medians["advised"].positive?}"
    medians
  end
  share = ->(&test) { results.count(&test).fdiv(results.size) }
  within = ->(medians, key) { off_by(medians, key) <= TOLERANCES[key] }
  right = share.call { |medians| TOLERANCES.keys.all? { |key| within[medians, key] } }
  Bench.report("share of cases within all three bounds", right, 0.8..)
  TOLERANCES.each_key do |key|
    errors = results.map { |medians| off_by(medians, key) }
    Bench.report("#{key}: share within its bound", share.call { |medians| within[medians, key] })
    Bench.report("#{key}: the median error", Bench.median(results.map { |medians| medians[key].abs }))
    Bench.report("#{key}: the worst error", errors.max, ..0.5)
  end
  Bench.report("share of cases inside the budget", share.call { |medians| medians["of_budget"] <= 1 })
  Bench.report("wall time of tune over the recorded run's, at worst", results.map { |it| it["speed"] }.max, ..1)
end
