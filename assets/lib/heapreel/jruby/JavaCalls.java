import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.jruby.Ruby;
import org.jruby.RubyModule;
import org.jruby.internal.runtime.methods.DynamicMethod;
import org.jruby.internal.runtime.methods.JavaMethod;
import org.jruby.java.codegen.Reified;
import org.jruby.java.invokers.ConstructorInvoker;
import org.jruby.java.invokers.RubyToJavaInvoker;
import org.jruby.java.proxies.MapJavaProxy;
import org.jruby.javasupport.JavaClass;
import org.jruby.javasupport.JavaSupport;
import org.jruby.runtime.Block;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.builtin.IRubyObject;

/**
 * The probes of calls from Ruby into Java. JRuby makes a Ruby class for a Java class when it is first used, and there
 * the methods that `--methods` names are replaced by watched ones. A method that Java overrides stands only in the
 * Ruby class of the superclass, so it is the receiver's class that decides and gives the name.
 */
final class JavaCalls {
    private final Log log;
    private final MethodPattern pattern;
    private final Constructor<?> watched = Internals.hidden(WatchedMethod.class);
    private final Map<RubyModule, Class<?>> types = Collections.synchronizedMap(new IdentityHashMap<>());

    JavaCalls(Log log, MethodPattern pattern) throws Exception {
        this.log = log;
        this.pattern = pattern;
    }

    void install(Ruby runtime) throws Exception {
        Field cache = Internals.field(JavaSupport.class, "proxyClassCache");
        JavaSupport support = runtime.getJavaSupport();
        cache.set(support, Internals.hidden(Proxies.class).newInstance(cache.get(support), this));
        List<RubyModule> modules = new ArrayList<>();
        runtime.eachModule(modules::add);
        for (RubyModule module : modules) {
            if (module.isSingleton() || module.isIncluded()) continue;
            Class<?> type = JavaClass.getJavaClassIfProxy(runtime.getCurrentContext(), module);
            if (type != null) watch(type, module);
        }
    }

    /** It does nothing to a method that is watched already. */
    void watch(Class<?> type, RubyModule proxy) {
        if (Reified.class.isAssignableFrom(type)) return;
        types.put(proxy, type);
        replace(proxy.getSingletonClass(), method -> onClass(type, proxy, javaName(method)));
        replace(proxy, method -> method instanceof ConstructorInvoker ? onClass(type, proxy, "new") : null);
        for (RubyModule holder = proxy; holder != null; holder = holder.getSuperClass()) {
            replace(holder.getOrigin(), method -> {
                boolean fits = !(method instanceof ConstructorInvoker) && fits(type, proxy, javaName(method));
                return fits ? onInstance(javaName(method)) : null;
            });
        }
    }

    /** Replaces each of the holder's Java methods that gets a watcher. */
    private void replace(RubyModule holder, Function<DynamicMethod, Watcher> watchers) {
        for (Map.Entry<String, DynamicMethod> entry : holder.getMethods().entrySet()) {
            DynamicMethod method = entry.getValue(), real = method.getRealMethod();
            if (javaName(real) == null || watched.getDeclaringClass().isInstance(method)) continue;
            Watcher watcher = watchers.apply(real);
            if (watcher == null) continue;
            try {
                DynamicMethod wrapper = (DynamicMethod) watched.newInstance(method, watcher, log);
                holder.getMethodsForWrite().replace(entry.getKey(), method, wrapper);
                holder.invalidateCacheDescendants();
            } catch (ReflectiveOperationException failure) {
                log.line("note", "Java's " + real.getName() + " fires no probe: " + failure);
            }
        }
    }

    /** The Java method that it calls, or null. A Map has Hash's methods for its own, and three just call those. */
    private static String javaName(DynamicMethod method) {
        if (method instanceof RubyToJavaInvoker) return method.getName();
        DynamicMethod.NativeCall call = method instanceof JavaMethod ? ((JavaMethod) method).getNativeCall() : null;
        if (call == null || call.getNativeTarget() != MapJavaProxy.class) return null;
        switch (call.getNativeName()) {
            case "rb_size": return "size";
            case "rb_clear": return "clear";
            case "empty_p": return "isEmpty";
            default: return null;
        }
    }

    /** Null unless the pattern names this static method or constructor. */
    private Watcher onClass(Class<?> type, RubyModule proxy, String method) {
        String name = type.getName() + "." + method;
        boolean fits = pattern.allows(type.getName(), ".", method)
            || pattern.allows(Internals.nameOf(proxy), ".", method);
        return fits ? watcher(self -> name) : null;
    }

    private Watcher onInstance(String method) {
        Map<Class<?>, String> names = new ConcurrentHashMap<>();
        return watcher(self -> {
            for (RubyModule proxy = self.getType(); proxy != null; proxy = proxy.getSuperClass()) {
                Class<?> type = types.get(proxy);
                if (type == null) continue;
                if (!names.containsKey(type)) {
                    names.put(type, fits(type, proxy, method) ? type.getName() + "#" + method : "");
                }
                return names.get(type);
            }
            return "";
        });
    }

    private boolean fits(Class<?> type, RubyModule proxy, String method) {
        return pattern.allows(Internals.nameOf(proxy), "#", method) || fits(type, method);
    }

    /** Whether the pattern names the method of this class, or of a superclass or interface that has it. */
    private boolean fits(Class<?> type, String method) {
        if (type == null) return false;
        if (pattern.allows(type.getName(), "#", method) && has(type, method)) return true;
        for (Class<?> implemented : type.getInterfaces()) {
            if (fits(implemented, method)) return true;
        }
        return fits(type.getSuperclass(), method);
    }

    private static boolean has(Class<?> type, String name) {
        try {
            for (Method[] methods : new Method[][] {type.getMethods(), type.getDeclaredMethods()}) {
                for (Method method : methods) {
                    if (method.getName().equals(name)) return true;
                }
            }
            return false;
        } catch (LinkageError missingClass) {
            return false;
        }
    }

    /** `names` gives the probes' name for a receiver, or an empty one if they are not to fire. */
    private Watcher watcher(Function<IRubyObject, String> names) {
        return new Watcher() {
            @Override
            public Object before(ThreadContext context, IRubyObject self, Block block) {
                String name = names.apply(self);
                if (name.isEmpty()) return null;
                log.hitHere(context, "java-method-entry", name);
                return name;
            }

            @Override
            public void after(ThreadContext context, Object name, Throwable thrown) {
                log.hit(context, "java-method-return", (String) name, "", 0, Log.FAILED);
            }
        };
    }
}

/** Stands in front of JRuby's table of the Ruby class for each Java class. */
final class Proxies extends org.jruby.util.collections.ClassValue<RubyModule> {
    private final org.jruby.util.collections.ClassValue<RubyModule> table;
    private final JavaCalls calls;
    private final Seen seen = new Seen();

    Proxies(org.jruby.util.collections.ClassValue<RubyModule> table, JavaCalls calls) {
        super(null);
        this.table = table;
        this.calls = calls;
    }

    @Override
    public RubyModule get(Class<?> type) {
        RubyModule proxy = table.get(type);
        boolean[] isSeen = seen.get(type);
        if (!isSeen[0] && proxy != null) {
            calls.watch(type, proxy);
            isSeen[0] = true;
        }
        return proxy;
    }
}

/** A flag for each class, which does not keep the class from being unloaded. */
final class Seen extends ClassValue<boolean[]> {
    @Override
    protected boolean[] computeValue(Class<?> type) {
        return new boolean[1];
    }
}
