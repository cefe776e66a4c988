import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import org.jruby.RubyModule;
import org.jruby.internal.runtime.methods.DynamicMethod;

/** What the probes need of the JVM and of JRuby's private parts. */
final class Internals {
    private Internals() {}

    static Field field(Class<?> owner, String name) throws NoSuchFieldException {
        Field field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }

    /** Makes `to` share all that `from` holds. */
    static <T> void copyFields(Class<T> owner, T from, T to) throws ReflectiveOperationException {
        for (Field field : owner.getDeclaredFields()) {
            if (Modifier.isStatic(field.getModifiers())) continue;
            field.setAccessible(true);
            field.set(to, field.get(from));
        }
    }

    /**
     * The constructor of a copy of the class whose frames are in no Java stack trace. Such a class can have no lambda
     * or inner class. Before Java 15 it is the class itself.
     */
    static Constructor<?> hidden(Class<?> visible) throws IOException, ReflectiveOperationException {
        Class<?> option;
        try {
            option = Class.forName("java.lang.invoke.MethodHandles$Lookup$ClassOption");
        } catch (ClassNotFoundException older) {
            return visible.getDeclaredConstructors()[0];
        }
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (InputStream in = visible.getResourceAsStream(visible.getName() + ".class")) {
            for (int next = in.read(); next >= 0; next = in.read()) bytes.write(next);
        }
        Object none = Array.newInstance(option, 0);
        Object defined = MethodHandles.Lookup.class
            .getMethod("defineHiddenClass", byte[].class, boolean.class, none.getClass())
            .invoke(MethodHandles.lookup(), bytes.toByteArray(), true, none);
        return ((MethodHandles.Lookup) defined).lookupClass().getDeclaredConstructors()[0];
    }

    /** Has the watcher told of calls of these methods, which must be the owner's own. */
    static void watch(RubyModule owner, Watcher watcher, Log log, String... names) throws Exception {
        Constructor<?> watched = hidden(WatchedMethod.class);
        for (String name : names) {
            Object method = watched.newInstance(owner.getMethods().get(name), watcher, log);
            owner.getMethodsForWrite().put(name, (DynamicMethod) method);
        }
        owner.invalidateCacheDescendants();
    }

    static String nameOf(RubyModule module) {
        return module.getBaseName() == null ? "(anonymous class)" : module.getName();
    }
}
