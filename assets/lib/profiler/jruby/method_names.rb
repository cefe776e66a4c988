# frozen_string_literal: true

module Heapreel
  module Profiler
    # Finds the classes of methods, which JRuby's events and the JVM's stacks do not tell.
    module MethodNames
      OUTSIDE = "(no method)"
      # `title` is such as `Shop#price`.
      Definition = Struct.new(:title, :name, :path, :line)

      class << self
        # Every method of a named class or module that has one of these names.
        def definitions(names)
          ObjectSpace.each_object(Module).flat_map do |owner|
            title = ask(owner, :name) or next []
            { "#" => owner, "." => ask(owner, :singleton_class) }.flat_map do |sign, holder|
              own = ask(holder, :instance_methods, false) + ask(holder, :private_instance_methods, false)
              (names & own).map do |name|
                Definition.new("#{title}#{sign}#{name}", name, *ask(holder, :instance_method, name).source_location)
              end
            end
          end
        end

        private

        # A module may have changed or removed any of Module's methods, as Java's packages do.
        def ask(owner, question, *arguments)
          Module.instance_method(question).bind(owner).call(*arguments)
        end
      end
    end
  end
end
