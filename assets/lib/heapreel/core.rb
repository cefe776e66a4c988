# frozen_string_literal: true

module Heapreel
  # Takes Ruby's own methods before the program is loaded, so that the end of a reel calls nothing that the
  # program has redefined. It is private to heapreel.
  module Core
    # Gives the Method or UnboundMethod, whose own `call` or `bind_call` then stays as it is too.
    def self.take(method)
      name = method.is_a?(Method) ? :call : :bind_call
      method.singleton_class.alias_method(name, name)
      method
    end
  end
end
