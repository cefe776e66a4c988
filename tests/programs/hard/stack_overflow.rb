# The machine stack overflows in a recursion of C functions that allocate.
nested = []
100_000.times { nested = [nested] }
overflow = lambda do
  nested.inspect.size
rescue SystemStackError => e
  e.class
end
# On arm64, Ruby 3.1 itself crashes when a fiber's machine stack overflows.
p overflow.call, RUBY_PLATFORM.start_with?("x86_64") ? Fiber.new(&overflow).resume : Thread.new(&overflow).value
GC.start
p Thread.new { Array.new(100_000) { [] }.size }.value
