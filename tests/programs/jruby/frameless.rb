# JRuby compiles this script, and none of its blocks needs a frame. It keeps to Ruby 2.6.
def attempt(result)
  yield
rescue ZeroDivisionError, IOError
  result
end

ready = Queue.new
sleeper = Thread.new { attempt(:sleeper) { sleep if ready << true } }
ready.pop
sleeper.raise(IOError)
p [Thread.new { attempt(:thread) { 1 / 0 } }.value, Fiber.new { attempt(:fiber) { 1 / 0 } }.resume, sleeper.value,
   Enumerator.new { |results| results << attempt(:enumerator) { 1 / 0 } }.next]
