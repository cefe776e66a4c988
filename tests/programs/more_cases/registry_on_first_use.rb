# One request in the middle of the run is the first to need a large table, which then stays and grows no more.
# After mime-types/ruby-mime-types#94.
require_relative "../cases/serve"
module Types
  Type = Struct.new(:name, :docs)

  def self.[](number) = (@registry ||= load_all)[number]

  def self.load_all
    (0...40_000).to_h { |n| [n, Type.new("application/x-#{n}", "see RFC #{n}".ljust(900))] } # the cause
  end
end
50_000.times do |i|
  serve(i)
  Types[i % 40_000] if i >= 18_000 && i % 100 == 0
end
