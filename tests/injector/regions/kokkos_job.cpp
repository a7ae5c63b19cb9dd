// An ordinary Kokkos program, which knows nothing of any tool.
#include <Kokkos_Core.hpp>

using Bytes = Kokkos::View<char *, Kokkos::HostSpace>;
constexpr size_t MIB = 1 << 20;

static void step(const Bytes &mesh, size_t halo_bytes)
{
    Kokkos::Profiling::pushRegion("step");
    Kokkos::Profiling::pushRegion("exchange");
    Bytes halo("halo", halo_bytes);
    Kokkos::Profiling::popRegion();
    Kokkos::parallel_for(
        "smooth", 1000, KOKKOS_LAMBDA(int i) { mesh(i) = halo(i); });
    Kokkos::Profiling::popRegion();
}

int main(int argc, char **argv)
{
    Kokkos::ScopeGuard guard(argc, argv);

    Kokkos::Profiling::pushRegion("setup");
    Bytes mesh("mesh", 8 * MIB);
    {
        Bytes table("table", 3 * MIB);
    }
    Kokkos::kokkos_malloc<Kokkos::HostSpace>("forgotten", MIB);
    Kokkos::Profiling::popRegion();

    for (size_t halo_bytes : {2 * MIB, 5 * MIB, 4 * MIB})
        step(mesh, halo_bytes);
}
