# Overflows the stack in several ways, each time a little further along it. Then it prints a backtrace.
def pad(levels, &block)
  levels.zero? ? yield : pad(levels - 1, &block)
end

def deep
  deep
end

def yielding
  [1].each { yielding }
end

def again
  again
ensure
  1.itself
end

circle = proc { circle.call }
overflows = [proc { deep }, proc { yielding }, proc { again }, circle].product([*0...25]).count do |recursion, levels|
  pad(levels, &recursion)
  false
rescue Java::JavaLang::StackOverflowError, SystemStackError
  true
end
p overflows
[1].each { puts caller(0) }
