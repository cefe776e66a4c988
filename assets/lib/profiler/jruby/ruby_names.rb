# frozen_string_literal: true

module Heapreel
  module Profiler
    # Ruby's names for the JVM's classes and stack frames.
    module RubyNames
      INTERPRETED = "(interpreted code)"
      UNKNOWN_CLASS = "(unknown class)"
      MANGLER = Java::OrgJrubyUtil::JavaNameMangler
      RUBY_OBJECT = Java::OrgJrubyRuntimeBuiltin::IRubyObject.java_class
      ANNOTATION = Java::OrgJrubyAnno::JRubyClass.java_class
      # Where the name in JRuby's own annotation is not today's.
      RENAMED = { "Fixnum" => "Integer", "Bignum" => "Integer" }.freeze
      # A line of compiled Ruby: the method's name, the JVM's class, which is named after the file, and the line.
      Place = Struct.new(:name, :type, :line)

      class << self
        # Whether JRuby gives each Ruby class a class of the JVM's.
        def reified?
          Java::OrgJruby::RubyInstanceConfig::REIFY_RUBY_CLASSES
        end

        # Nil for what is no Ruby object.
        def of_class(java_name)
          if java_name.start_with?("rubyobj.")
            return java_name.include?("0x") ? "(anonymous class)" : java_name.delete_prefix("rubyobj.").gsub(".", "::")
          end
          return reified? ? "Object" : UNKNOWN_CLASS if java_name.match?(/\Aorg\.jruby\.(gen\.)?RubyObject\d*\z/)

          core_class(java_name) if java_name.start_with?("org.jruby.")
        end

        # The innermost Ruby code of a stack: a Place, or a name if it is not known to be in a method.
        def place(stack)
          stack&.frames&.each do |frame|
            method = frame.getMethod
            return INTERPRETED if method.name.start_with?("INTERPRET_")
            next unless method.name.start_with?("RUBY$")

            _, kind, name = MANGLER.decodeMethodTuple(method.name).to_a
            return MethodNames::OUTSIDE unless %w[method block].include?(kind) && name

            return Place.new(MANGLER.demangleMethodName(name).to_sym, method.type.name, frame.line_number)
          end
          MethodNames::OUTSIDE
        end

        # Maps each Place to the last method of its name that begins before it in its file.
        def of_places(places)
          definitions = MethodNames.definitions(places.map(&:name).uniq).select(&:path).group_by(&:name)
          places.to_h do |place|
            same_name = definitions.fetch(place.name, [])
            fitting = same_name.select { |one| one.line <= place.line && letters(place.type) == type_of(one.path) }
            [place, fitting.max_by(&:line)&.title || (same_name.empty? ? MethodNames::OUTSIDE : place.name.to_s)]
          end
        end

        private

        def core_class(java_name)
          loader = Java::OrgJruby::Ruby.global_runtime.jruby_class_loader
          type = Java::JavaLang::Class.for_name(java_name, false, loader)
          return unless RUBY_OBJECT.isAssignableFrom(type)

          type = type.superclass until type.nil? || type.getDeclaredAnnotation(ANNOTATION)
          name = type&.getDeclaredAnnotation(ANNOTATION)&.name&.first
          [nil, "Object"].include?(name) ? UNKNOWN_CLASS : RENAMED.fetch(name, name)
        rescue Java::JavaLang::ClassNotFoundException, Java::JavaLang::LinkageError
          nil
        end

        def type_of(path)
          letters(MANGLER.mangledFilenameForStartupClasspath(path))
        end

        # JRuby has several ways to join a path's parts.
        def letters(text)
          text.delete("^a-zA-Z0-9")
        end
      end
    end
  end
end
