# A leak in C, in small pieces: Ruby 3.2.2 loses part of the pattern that it compiles to split text that is not UTF-8.
# After ruby/ruby#9447.
require_relative "../cases/serve"
NAME = "hello world".encode(Encoding::UTF_32LE)
40_000.times do |i|
  serve(i)
  NAME.grapheme_clusters if i % 20 == 0 # the cause
end
