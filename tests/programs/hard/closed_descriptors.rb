require "tempfile"

# As a daemon does: close everything, and open files that get the same numbers.
def close_quietly(number)
  IO.for_fd(number).close
rescue ArgumentError, Errno::EBADF
  nil
end

p File.open(__FILE__, &:fileno)
GC.start
(3..100).each { |number| close_quietly(number) }
files = Array.new(90) { Tempfile.create }
3.times { GC.start }
p files.sum(&:size)
files.each { |file| file.close || File.unlink(file.path) }
