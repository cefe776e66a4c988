# A typed parameter makes a new subclass each time that it is checked, and the base class lists its descendants.
# After ruby-grape/grape#1109.
require_relative "../cases/serve"
class Attribute
  def self.descendants = @descendants ||= []

  def self.inherited(subclass)
    super
    Attribute.descendants.unshift(subclass)
  end

  def self.list_of(member)
    Class.new(self) { define_method(:coerce) { |values| values.map { |v| Kernel.send(member, v) } } } # the cause
  end
end
50_000.times do |i|
  serve(i)
  Attribute.list_of(:Integer).new.coerce(%w[1 2 3]) if i % 5 == 0
end
