# A mock keeps the real method under a unique name. The alias is removed, but a Symbol that named a method never dies.
# After ruby/mspec#67.
require_relative "../cases/serve"
class Gateway
  def charge = :charged
end
def with_mock(klass, name, example)
  saved = "__mock_#{name}_in_the_example_numbered_#{example}_of_the_payment_gateway_suite__".to_sym # the cause
  klass.alias_method(saved, name) # the cause
  yield
ensure
  klass.remove_method(saved)
end
50_000.times do |i|
  serve(i)
  2.times { |n| with_mock(Gateway, :charge, 2 * i + n) { Gateway.new.charge } }
end
