# frozen_string_literal: true

require_relative "harness"

# The wall time of `heapreel report` over that of the plain run it is about, without and with sites.
Bench.section("Report") do
  Bench.rubies("3.1", "3.4", "4.0").each do |version, ruby|
    Bench::WORKLOADS.each do |name, workload|
      recordings = { "report" => [], "report with sites" => ["--sites"] }
      commands = recordings.to_h do |what, flags|
        Bench.run(Bench::HEAPREEL, "record", "-o", what, "--force", "--no-frames", "--final-gc", *flags, "--", ruby,
                  workload)
        [what, [Bench::HEAPREEL, "report", what]]
      end
      costs = Bench.interleave({ plain: [ruby, workload], **commands })
      recordings.each_key do |what|
        Bench.report("#{what}, #{name}, Ruby #{version}", Bench.ratio(costs, what, :plain), ..0.33)
      end
    end
  end
end

# The peak RSS of a report on a run ten times as long, with a heap of the same size.
Bench.section("Report's memory") do
  ruby = Bench.rubies("3.4").values.first
  commands = { short: 2_000_000, long: 20_000_000 }.to_h do |length, objects|
    program = "kept = []; #{objects}.times { |i| kept[i % 200_000] = i.to_s }"
    Bench.run(Bench::HEAPREEL, "record", "-o", length.to_s, "--no-frames", "--final-gc", "--", ruby, "-e", program)
    [length, [Bench::HEAPREEL, "report", length.to_s]]
  end
  Bench.report("peak RSS, ten times the run", Bench.ratio(Bench.interleave(commands), :long, :short, :rss), ..1.5)
end
