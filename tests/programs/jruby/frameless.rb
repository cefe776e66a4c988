# JRuby compiles this script, and none of its blocks needs a frame. It keeps to Ruby 2.6.
Thread.report_on_exception = false
sleeper = Thread.new { sleep }
Thread.pass until sleeper.stop?
sleeper.raise(IOError)
thread = Thread.new { 1 / 0 }
fiber = Fiber.new { 1 / 0 }
enumerator = Enumerator.new { 1 / 0 }
[-> { sleeper.join }, -> { thread.join }, -> { fiber.resume }, -> { enumerator.next }].each do |ending|
  ending.call
rescue StandardError => e
  puts e.class
end
system(ARGV.fetch(0), "-e", "30_000.times { [] }")
