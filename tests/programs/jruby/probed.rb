# Fires each probe a known number of times, and prints all that a probe could disturb. It keeps to Ruby 2.6.
$LOAD_PATH << Dir.pwd
File.write("outer.rb", "require 'inner'\n")
File.write("inner.rb", "sleep 0.05\nputs caller.grep(/outer|probed/)\n")
File.write("broken.rb", "raise IOError\n")
File.write("lazy.rb", "Lazy = 1\n")

def shown
  yield
rescue Java::JavaLang::StackOverflowError, SystemStackError => e
  puts "too deep", e.backtrace.grep(/\A(RubyCalls|Hook|Raises|Log|WatchedMethod|JavaCalls)\b/)
rescue StandardError, ScriptError => e
  puts e.class, e.backtrace
end

class Refusal < StandardError; end

# Its method is named after it, and not after Shop.
module Priced
  def price
    tax + 1
  end
end

# Its methods end in every way.
class Shop
  include Priced

  def self.open
    new
  end

  def tax
    1
  end

  def refuse
    raise Refusal
  end

  def insist
    refuse
  rescue Refusal
    sleep 0.05
    raise
  end

  def first
    [1].each { |one| return one if one }
  end

  def fall
    raise EOFError
  end

  def wait
    sleep
  end

  def leave
    exit 3
  end
end

def deep
  deep
end

p Array.new(2) { require "outer" }, load("inner.rb")
shown { require "missing" }
shown { require "broken" }
autoload :Lazy, "lazy"
p Lazy, eval("1 + 1", binding, "sum.rb", 1) # rubocop:disable Style/EvalWithLocation

shop = Shop.open
300.times { shop.price }
shown { shop.insist }
Thread.new { shop.first }.join
Fiber.new { shop.first }.resume
shown { 1 / 0 }
shown { deep }
shop.tax(1) rescue nil # rubocop:disable Style/RescueModifier -- its line depends on when JRuby compiles it

Thread.report_on_exception = false
shown { Thread.new { shop.fall }.join }
shown { Fiber.new { shop.fall }.resume }
waiting = Thread.new { shop.wait }
Thread.pass until waiting.stop?
waiting.kill.join

# Without --debug, JRuby warns of tracing.
if Java::OrgJruby::RubyInstanceConfig.FULL_TRACE_ENABLED
  events = []
  set_trace_func(proc { |event| events << event })
  set_trace_func(nil)
  trace = TracePoint.new(:c_return) { |point| events << point.method_id }
  trace.enable
  trace.disable
  p events
end

list = java.util.ArrayList.new
200.times { |number| list.add(number) }
p list.size, list.empty?, list.is_empty, java.lang.Math.abs(-2)
shown { list.get(200) }
p java.util.zip.CRC32.new.tap { |sum| sum.update(1) }.value, java.util.HashMap.new.size
p Class.new(java.util.ArrayList).new.size, java.util.LinkedList.new.add(1)
map = java.util.TreeMap.new
p map.size, map.length, map.empty?, map.isEmpty, map.clear.to_a
2.times { java.lang.System.gc }

[method(:raise), Kernel.method(:fail), method(:require), list.method(:add), list.method(:is_empty)].each do |one|
  p [one.owner, one.name, one.arity, one.parameters, one.source_location&.last]
end
p Kernel.private_method_defined?(:raise), Thread.list.map(&:inspect).grep_v(/Finalizer|Fiber/).size
p defined?(Heapreel), $VERBOSE
shop.leave
