# JRuby's estimates of allocations, against loops whose counts are known. It keeps to Ruby 2.6.
require_relative "../checks"
require_relative "subjects"

# Each round allocates the same objects, so the ends of equal buffers would always meet the same one. They are kept
# for a moment, or the JVM might not allocate them.
class Mill
  def grind(rounds)
    rounds.times do
      @bar = Foo::Bar.new
      @text = :price.to_s
      @more = :price.to_s
    end
  end

  def self.grind(rounds)
    rounds.times { @range = (self..self) }
  end

  def self.<=>(_other)
    0
  end
end

check "each count is as near the truth as its samples promise" do
  rounds = 4_000_000
  loop do
    result = profile(AllocationProfiler) do
      same [], Thread.list.map(&:inspect).grep(/jitter/)
      Mill.new.grind(rounds)
      Mill.grind(rounds)
    end
    p rounds, result.to_h
    truth = [["Mill#grind", "Foo::Bar", rounds], ["Mill#grind", "String", 2 * rounds], ["Mill.grind", "Range", rounds]]
    samples = truth.map { |method, name| result.samples_by_method.dig(method, name) || 0 }
    # A busy machine gives fewer samples.
    enough = samples.max >= 100
    next rounds *= 2 if !enough && rounds < 64_000_000

    assert enough && samples.min.positive?, samples
    truth.zip(samples) do |(method, name, count), number|
      # Chance alone passes 4 standard deviations once in 16,000 times. From 178 samples on they are below 30%.
      matches(0..(4 / Math.sqrt(number)), (result.by_method[method][name].fdiv(count) - 1).abs) if number >= 30
    end
    same result.samples, result.samples_by_method.values.flat_map(&:values).sum
    break
  end
end

puts "all checked"
