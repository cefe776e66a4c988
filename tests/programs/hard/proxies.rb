# Any call on it ends the program.
class Proxy < BasicObject
  def method_missing(name, *) = ::Kernel.abort("#{name} was called")
  def respond_to_missing?(*) = ::Kernel.abort("respond_to_missing? was called")
end

# So does asking it what it is.
class Touchy
  class << self
    %i[name to_s inspect hash].each { |method| define_method(method) { abort "#{method} was called" } }
  end
end

kept = Array.new(100_000) { |i| i.even? ? Proxy.new : Touchy.new }
GC.start
p kept.size
