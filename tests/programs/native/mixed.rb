# Some of each kind of memory: slots, empty pages, small and large buffers, freed ones, and stacks.
kept = Array.new(8000) { |i| "k" * (i % 2000) }
large = Array.new(4) { "l" * (1 << 20) }
Array.new(150_000) { [] }.clear
fibers = Array.new(50) { Fiber.new { Fiber.yield }.tap(&:resume) }
Array.new(4) { Thread.new { Array.new(1000) { "t" * 900 }.size } }.each(&:join)
3.times { GC.start }
puts kept.size + large.size + fibers.size
