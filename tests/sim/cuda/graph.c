/* Captured graphs. What they allocate is backed only once they run, and kept until a trim. */
#include <stdlib.h>

#include "driver.h"

/* What CUPTI never gives back for each copy or memset node that it was not asked to record. */
#define UNRECORDED_NODE_BYTES (4 * GMD_KIB)

struct node {
    enum {
        WORK,
        ALLOCATE,
        FREE
    } type;
    struct sim_work work;
    CUdeviceptr address;
};

/* An instantiated graph is a copy of the captured one. */
struct CUgraph_st {
    uint32_t id;
    struct node *nodes;
    size_t n_nodes, capacity;
};

struct graph_memory {
    uint64_t used_bytes, used_high_bytes;
    uint64_t reserved_bytes, reserved_high_bytes;
};

static struct gmd_map graphs = SIM_SET_INIT;
static struct graph_memory memories[SIM_GPUS_MAX];
static uint32_t last_graph_id;

CUgraph sim_graph_new(void)
{
    CUgraph graph = sim_object_new(&graphs, sizeof(*graph));
    graph->id = ++last_graph_id;
    return graph;
}

void sim_graph_free(CUgraph graph)
{
    if (!graph)
        return;
    free(graph->nodes);
    sim_object_free(&graphs, graph);
}

static void add_node(CUgraph graph, struct node node)
{
    if (gmd_array_reserve(&graph->nodes, &graph->capacity, graph->n_nodes + 1, sizeof(node)) < 0)
        abort();
    graph->nodes[graph->n_nodes++] = node;
}

void sim_graph_add_work(CUgraph graph, const struct sim_work *work)
{
    add_node(graph, (struct node){.type = WORK, .work = *work});
}

CUdeviceptr sim_graph_add_allocation(CUgraph graph, CUdevice device, uint64_t size_bytes)
{
    CUdeviceptr address = sim_address_take(size_bytes);
    sim_memory_add((struct sim_memory){
        .kind = SIM_GRAPH, .device = device, .address = address, .size_bytes = size_bytes});
    add_node(graph, (struct node){.type = ALLOCATE, .address = address});
    return address;
}

CUresult sim_graph_add_free(CUgraph graph, CUdeviceptr address)
{
    SIM_REQUIRE(sim_memory_find(address, SIM_GRAPH));
    add_node(graph, (struct node){.type = FREE, .address = address});
    return CUDA_SUCCESS;
}

static CUresult back(struct sim_memory *memory)
{
    struct graph_memory *all = &memories[memory->device];
    SIM_REQUIRE(!memory->backed);
    uint64_t needed_bytes =
        sim_round_up(all->used_bytes + memory->size_bytes, SIM_POOL_CHUNK_BYTES);
    if (needed_bytes > all->reserved_bytes) {
        SIM_TRY(sim_device_charge(memory->device, needed_bytes - all->reserved_bytes));
        all->reserved_bytes = needed_bytes;
        all->reserved_high_bytes = GMD_MAX(all->reserved_high_bytes, needed_bytes);
    }
    all->used_bytes += memory->size_bytes;
    all->used_high_bytes = GMD_MAX(all->used_high_bytes, all->used_bytes);
    memory->backed = true;
    return CUDA_SUCCESS;
}

CUresult sim_graph_memory_free(struct sim_memory *memory)
{
    SIM_REQUIRE(memory->backed);
    memories[memory->device].used_bytes -= memory->size_bytes;
    memory->backed = false;
    return CUDA_SUCCESS;
}

static CUresult run_node(const struct CUstream_st *stream, struct node node, uint32_t graph_id)
{
    if (node.type == ALLOCATE)
        return back(sim_memory_find(node.address, SIM_GRAPH));
    if (node.type == FREE)
        return sim_graph_memory_free(sim_memory_find(node.address, SIM_GRAPH));

    if (sim_tool_records(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) &&
        !sim_tool_records(node.work.kind))
        SIM_TRY(sim_context_grow(stream->context, UNRECORDED_NODE_BYTES));
    node.work.graph_id = graph_id;
    return sim_work_run(stream, node.work);
}

SIM_API(cuGraphInstantiateWithFlags, (CUgraphExec * out, CUgraph graph, unsigned long long flags),
        out, graph, flags)
{
    SIM_REQUIRE(p->phGraphExec && sim_object_exists(&graphs, p->hGraph));
    CUgraph copy = sim_graph_new();
    for (size_t i = 0; i < p->hGraph->n_nodes; i++)
        add_node(copy, p->hGraph->nodes[i]);
    *p->phGraphExec = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

SIM_API(cuGraphGetNodes, (CUgraph graph, CUgraphNode *out, size_t *n), graph, out, n)
{
    SIM_REQUIRE(p->numNodes && sim_object_exists(&graphs, p->hGraph));
    *p->numNodes = p->nodes ? GMD_MIN(*p->numNodes, p->hGraph->n_nodes) : p->hGraph->n_nodes;
    for (size_t i = 0; p->nodes && i < *p->numNodes; i++)
        p->nodes[i] = (CUgraphNode)&p->hGraph->nodes[i];
    return CUDA_SUCCESS;
}

SIM_API(cuGraphNodeGetType, (CUgraphNode node, CUgraphNodeType *out), node, out)
{
    const struct node *node = (const struct node *)p->hNode;
    SIM_REQUIRE(node && p->type);
    if (node->type != WORK)
        *p->type = node->type == FREE ? CU_GRAPH_NODE_TYPE_MEM_FREE : CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    else if (node->work.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        *p->type = CU_GRAPH_NODE_TYPE_KERNEL;
    else
        *p->type = node->work.kind == CUPTI_ACTIVITY_KIND_MEMCPY ? CU_GRAPH_NODE_TYPE_MEMCPY
                                                                 : CU_GRAPH_NODE_TYPE_MEMSET;
    return CUDA_SUCCESS;
}

/* No simulated node holds a graph. */
SIM_API(cuGraphChildGraphNodeGetGraph, (CUgraphNode node, CUgraph *out), node, out)
{
    return CUDA_ERROR_INVALID_VALUE;
}

SIM_API(cuGraphLaunch, (CUgraphExec graph, CUstream stream), graph, stream)
{
    CUgraph graph = (CUgraph)p->hGraph;
    struct CUstream_st stream;
    SIM_REQUIRE(sim_object_exists(&graphs, graph));
    SIM_TRY(sim_stream_get(p->hStream, &stream));
    for (size_t i = 0; i < graph->n_nodes; i++)
        SIM_TRY(run_node(&stream, graph->nodes[i], graph->id));
    return CUDA_SUCCESS;
}

SIM_TWIN(cuGraphLaunch_ptsz, cuGraphLaunch, (CUgraphExec graph, CUstream stream), graph, stream)

static CUresult destroy(CUgraph graph)
{
    SIM_REQUIRE(sim_object_exists(&graphs, graph));
    sim_graph_free(graph);
    return CUDA_SUCCESS;
}

SIM_API(cuGraphDestroy, (CUgraph graph), graph)
{
    return destroy(p->hGraph);
}

SIM_API(cuGraphExecDestroy, (CUgraphExec graph), graph)
{
    return destroy((CUgraph)p->hGraphExec);
}

SIM_API(cuDeviceGraphMemTrim, (CUdevice device), device)
{
    SIM_TRY(sim_device_check(p->device));
    struct graph_memory *all = &memories[p->device];
    uint64_t kept_bytes = sim_round_up(all->used_bytes, SIM_POOL_CHUNK_BYTES);
    sim_device_refund(p->device, all->reserved_bytes - kept_bytes);
    all->reserved_bytes = kept_bytes;
    return CUDA_SUCCESS;
}

SIM_API(cuDeviceGetGraphMemAttribute, (CUdevice device, CUgraphMem_attribute attribute, void *out),
        device, attribute, out)
{
    SIM_TRY(sim_device_check(p->device));
    SIM_TRY(sim_capture_check());
    const struct graph_memory *all = &memories[p->device];
    const uint64_t values[] = {
        [CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT] = all->used_bytes,
        [CU_GRAPH_MEM_ATTR_USED_MEM_HIGH] = all->used_high_bytes,
        [CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT] = all->reserved_bytes,
        [CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH] = all->reserved_high_bytes,
    };
    SIM_REQUIRE(p->value && (size_t)p->attr < GMD_COUNT(values));
    *(cuuint64_t *)p->value = values[p->attr];
    return CUDA_SUCCESS;
}
