# The profilers, and the code that their checks profile.
require "profiler/gc"
require "profiler/memory"
require "profiler/allocations"

PROFILERS = [GC, MemoryProfiler, AllocationProfiler].freeze

def profile(profiler)
  profiler.enable_profiling
  yield
  profiler.disable_profiling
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
