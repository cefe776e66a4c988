# The machine stack overflows in a recursion of C functions that allocate.
nested = []
100_000.times { nested = [nested] }
overflow = lambda do
  nested.inspect.size
rescue SystemStackError => e
  e.class
end
p overflow.call, Fiber.new(&overflow).resume
GC.start
p Thread.new { Array.new(100_000) { [] }.size }.value
