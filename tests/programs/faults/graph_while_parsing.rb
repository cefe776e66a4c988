# A thread is stopped in the middle of parsing a file, by a warning, while the graph is taken.
require "tempfile"

WARNED = Queue.new
Warning.define_singleton_method(:warn) do |*|
  WARNED << true
  sleep
end

Tempfile.create(["source", ".rb"]) do |file|
  file.puts "{ a: 1, a: 2 }"
  file.flush
  Thread.new { load file.path }
  WARNED.pop
end
puts :ok
