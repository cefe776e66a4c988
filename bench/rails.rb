# frozen_string_literal: true

require_relative "harness"

# What recording costs a Rails application, beside stackprof. Debian packages both for its own Ruby.
RUN = Bench::RAILS

Bench.section("Rails on Debian's Ruby: CPU time over a plain run's") do
  profilers = { stackprof: 1, stackprof_sampled: 100 }.transform_values do |interval|
    File.write("stackprof-#{interval}.rb", <<~RUBY)
      require "stackprof"
      StackProf.start(mode: :object, interval: #{interval})
      at_exit { StackProf.stop && StackProf.results("stackprof.dump") }
    RUBY
    [RUN.first, "-r", File.expand_path("stackprof-#{interval}.rb"), *RUN.drop(1)]
  end
  costs = Bench.together({ plain: RUN, **Bench.in_each_mode(RUN), **profilers })
  ratio = ->(key) { Bench.ratio(costs, key, :plain, :cpu) }
  beside = { sites: :stackprof, sampled: :stackprof_sampled }
  Bench::MODES.each do |key, (flags, _)|
    other = beside[key] && format("stackprof in object mode, at the same rate, %.2f", ratio[beside[key]])
    Bench.report("record #{flags.first || "--no-frames"}", ratio[key], nil, other)
  end
end
