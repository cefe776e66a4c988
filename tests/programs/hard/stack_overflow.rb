# The machine stack overflows in a recursion of C functions that allocate.
require_relative "../overflow"

nested = []
100_000.times { nested = [nested] }
dive = -> { overflow { nested.inspect.size } }
# On arm64, Ruby 3.1 itself crashes when a fiber's machine stack overflows.
p dive.call, RUBY_PLATFORM.start_with?("x86_64") ? Fiber.new(&dive).resume : Thread.new(&dive).value
GC.start
p Thread.new { Array.new(100_000) { [] }.size }.value
