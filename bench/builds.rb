# frozen_string_literal: true

require_relative "harness"

# What recording costs beside another build of heapreel: `make bench ONLY=builds OTHER=path/to/heapreel`.
unless ENV["OTHER"]
  puts "\n## No other build is named with OTHER=, so none is compared"
  exit
end

other = File.absolute_path(ENV.fetch("OTHER"))

Bench.rubies(*ENV.fetch("VERSIONS", "3.3 3.4 4.0").split).each do |version, ruby|
  Bench.section("Recording on Ruby #{version}: CPU time over that with the other build") do
    ENV.fetch("FLAGS", "--no-frames --sites").split.each do |flag|
      ratios = Bench::WORKLOADS.map do |name, workload|
        words = ["record", "-o", "out", "--force", *["--no-frames", flag].uniq, "--", ruby, workload]
        costs = Bench.together({ this: [Bench::HEAPREEL, *words], other: [other, *words] })
        Bench.ratio(costs, :this, :other, :cpu).tap { |ratio| Bench.report("#{name}: #{flag}", ratio) }
      end
      Bench.report("#{flag}, geometric mean", Bench.geometric_mean(ratios))
    end
  end
end
