// Zeroes an indirect dispatch's counts if one is past the device's limits, and notes the first
// such grid for the host to report.

struct Limits { x: u32, y: u32, z: u32 }
var<immediate> most: Limits;

@group(0) @binding(0) var<storage, read_write> counts: array<u32, 3>;
@group(0) @binding(1) var<storage, read_write> refused: array<u32, 6>;

@compute @workgroup_size(1)
fn main() {
    let grid = vec3(counts[0], counts[1], counts[2]);
    if all(grid <= vec3(most.x, most.y, most.z)) {
        return;
    }
    if all(grid != vec3(0u)) && refused[0] == 0u {
        refused = array(grid.x, grid.y, grid.z, most.x, most.y, most.z);
    }
    counts = array(0u, 0u, 0u);
}
