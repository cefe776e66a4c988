# Just enough of a test framework to start quickly on every Ruby.
require "profiler/gc"
require "profiler/memory"
require "profiler/allocations"

PROFILERS = [GC, MemoryProfiler, AllocationProfiler].freeze

def check(name)
  yield
  puts "ok #{name}"
end

# `expected` may be a value, a Range or a class.
def expect(expected, actual)
  raise "expected #{expected.inspect}, got #{actual.inspect}" unless expected === actual # rubocop:disable Style/CaseEquality
end

def profile(profiler)
  profiler.enable_profiling
  yield
  profiler.disable_profiling
end

def error_of
  yield
  nil
rescue StandardError => e
  e
end

module Foo
  class Bar; end
end

# Each method allocates what it says.
class Shop
  def self.stock
    20.times { "x" * 1_000_000 }
  end

  def price
    2500.times { :price.to_s }
    Foo::Bar.new
  end

  def refuse
    raise ArgumentError
  end

  def recover
    refuse
  rescue ArgumentError
    "z" * 5_000_000
  end
end
