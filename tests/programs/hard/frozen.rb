ObjectSpace.each_object(Module, &:freeze)
GC.start
puts "frozen"
