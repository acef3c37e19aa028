/* The calls are from the service models that AWS publishes with its SDKs. */
#include "gateway/aws/minting.h"

#include <stdio.h>

#include "base/text.h"
#include "crypto/sigv4.h"
#include "gateway/aws/claim.h"
#include "policy/kind_aws.h"
#include "policy/path.h"

#define ACTION_LEN_MAX 256

enum style {
	BY_ACTION, /* every request names one */
	BY_PATH,
	BY_EITHER,
};

/*
 * Calls are apart by spaces. After an = comes what marks one in a request's
 * target: a /prefix, a ?parameter, or else a segment.
 */
static const struct service {
	const char *name;
	const char *calls;
	enum style style;
	bool are_exceptions; /* every other call mints */
} services[] = {
	{"sts", "DecodeAuthorizationMessage GetAccessKeyInfo GetCallerIdentity",
	 BY_ACTION, true},
	{"iam",
	 "ChangePassword CreateAccessKey CreateLoginProfile "
	 "CreateServiceSpecificCredential CreateVirtualMFADevice "
	 "ResetServiceSpecificCredential UpdateLoginProfile "
	 "UploadSigningCertificate UploadSSHPublicKey",
	 BY_ACTION},
	{"s3",
	 "CreateSession=?session MinioAdmin=/minio/admin "
	 "GetDataAccess=/v20180820/accessgrantsinstance/dataaccess",
	 BY_PATH},
	{"airflow", "CreateCliToken=clitoken CreateWebLoginToken=webtoken",
	 BY_PATH},
	{"appsync", "CreateApiKey=apikeys", BY_PATH},
	{"athena", "CreatePresignedNotebookUrl GetSessionEndpoint", BY_ACTION},
	{"awsssoportal", "GetRoleCredentials=credentials", BY_PATH},
	{"bedrock-agentcore",
	 "GetResourceApiKey=api-key GetResourceOauth2Token=token "
	 "GetWorkloadAccessToken GetWorkloadAccessTokenForJWT "
	 "GetWorkloadAccessTokenForUserId",
	 BY_PATH},
	{"codeartifact", "GetAuthorizationToken=authorization-token", BY_PATH},
	{"cognito-identity",
	 "GetCredentialsForIdentity GetOpenIdToken "
	 "GetOpenIdTokenForDeveloperIdentity",
	 BY_ACTION},
	{"cognito-idp",
	 "AdminInitiateAuth AdminRespondToAuthChallenge "
	 "AdminSetUserPassword GetClientToken",
	 BY_ACTION},
	{"connect", "GetFederationToken=federate", BY_PATH},
	{"datazone", "GetEnvironmentCredentials=credentials", BY_PATH},
	{"deadline",
	 "AssumeRoleForRead=read-roles AssumeFleetRoleForWorker=fleet-roles "
	 "AssumeQueueRoleForUser=user-roles "
	 "AssumeQueueRoleForWorker=queue-roles",
	 BY_PATH},
	{"ec2", "CreateKeyPair GetPasswordData", BY_ACTION},
	{"ec2-instance-connect",
	 "SendSerialConsoleSSHPublicKey SendSSHPublicKey", BY_ACTION},
	{"ecr", "GetAuthorizationToken", BY_ACTION},
	{"ecr-public", "GetAuthorizationToken", BY_ACTION},
	{"eks-auth", "AssumeRoleForPodIdentity=assume-role-for-pod-identity",
	 BY_PATH},
	{"elasticmapreduce",
	 "GetClusterSessionCredentials GetOnClusterAppUIPresignedURL "
	 "GetPersistentAppUIPresignedURL GetSessionEndpoint",
	 BY_ACTION},
	{"emr-containers", "GetManagedEndpointSessionCredentials=credentials",
	 BY_PATH},
	{"emr-serverless", "GetSessionEndpoint=endpoint", BY_PATH},
	{"finspace-api",
	 "GetExternalDataViewAccessDetails=external-access-details "
	 "GetProgrammaticAccessCredentials=credentials "
	 "ResetUserPassword=password",
	 BY_PATH},
	{"gamelift",
	 "CreateBuild GetComputeAccess GetComputeAuthToken "
	 "GetInstanceAccess RequestUploadCredentials",
	 BY_ACTION},
	{"glue", "GetSessionEndpoint", BY_ACTION},
	{"iot",
	 "CreateKeysAndCertificate=keys-and-certificate "
	 "CreateProvisioningClaim=provisioning-claim",
	 BY_PATH},
	{"lakeformation",
	 "AssumeDecoratedRoleWithSAML GetTemporaryDataLocationCredentials "
	 "GetTemporaryGluePartitionCredentials "
	 "GetTemporaryGlueTableCredentials",
	 BY_PATH},
	{"lambda",
	 "CreateMicrovmAuthToken=auth-token "
	 "CreateMicrovmShellAuthToken=shell-auth-token",
	 BY_PATH},
	{"license-manager", "CreateToken GetAccessToken", BY_ACTION},
	{"lightsail",
	 "CreateBucketAccessKey CreateContainerServiceRegistryLogin "
	 "CreateKeyPair DownloadDefaultKeyPair GetInstanceAccessDetails "
	 "GetRelationalDatabaseMasterUserPassword",
	 BY_ACTION},
	{"redshift",
	 "GetClusterCredentials GetClusterCredentialsWithIAM "
	 "GetIdentityCenterAuthToken",
	 BY_ACTION},
	{"redshift-serverless", "GetCredentials GetIdentityCenterAuthToken",
	 BY_ACTION},
	{"rolesanywhere", "CreateSession=sessions", BY_PATH},
	{"sagemaker",
	 "CreatePartnerAppPresignedUrl CreatePresignedDomainUrl "
	 "CreatePresignedMlflowAppUrl "
	 "CreatePresignedMlflowTrackingServerUrl "
	 "CreatePresignedNotebookInstanceUrl",
	 BY_EITHER},
	{"signin", "CreateOAuth2Token=token", BY_PATH},
	{"ssm", "CreateActivation GetAccessToken", BY_ACTION},
	{"sso-oauth", "CreateToken=token RegisterClient=register", BY_PATH},
	{"workmail", "AssumeImpersonationRole", BY_ACTION},
};

/* One request under inspection. */
struct search {
	struct aws_minting *m;
	const struct service *service;
	struct refusal *why;
	struct slice path, query;
	unsigned nactions;
};

static const struct service *find_service(struct slice name)
{
	if (sigv4_is_s3(name))
		name = S("s3");
	for (size_t i = 0; i < ARRAY_LEN(services); i++)
		if (slice_eq_nocase(slice_str(services[i].name), name))
			return &services[i];
	return NULL;
}

bool aws_minting_needs_body(struct slice name)
{
	const struct service *service = find_service(name);

	return service != NULL && service->style != BY_PATH;
}

static int unclear(const struct search *s, const char *cause)
{
	return refusal_set(
		s->why, 403,
		"%s can mint credentials, and this call cannot be told: %s",
		s->service->name, cause);
}

static int permit(const struct search *s, struct slice action)
{
	char call[AWS_CALL_LEN];

	snprintf(call, sizeof(call), "%.*s:%.*s", SLICE_FMT(s->m->service),
		 SLICE_FMT(action));
	if (aws_rule_mints(s->m->rule, slice_str(call))) {
		memcpy(s->m->allowed, call, sizeof(call));
		return 0;
	}
	refusal_fill(s->why, 403,
		     "%s would put a new credential in the sandbox", call);
	refusal_advise(s->why, "add %s to allow_minting in the rule %s", call,
		       s->m->rule->rule_id);
	return -1;
}

static bool is_word(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]))
			return false;
	return s.len > 0;
}

static int check_action(struct search *s, struct slice action)
{
	bool listed = false;

	if (!is_word(action))
		return s->service->style == BY_ACTION
			       ? unclear(s, "its action is not one word")
			       : 0;
	s->nactions++;
	for (struct slice rest = slice_str(s->service->calls); rest.len > 0;) {
		struct slice call = slice_cut(&rest, ' ');

		listed |= slice_eq_nocase(slice_cut(&call, '='), action);
	}
	return listed != s->service->are_exceptions ? permit(s, action) : 0;
}

/* Up to the first of the separators, or to the end. */
static struct slice cut_any(struct slice *rest, struct slice separators)
{
	size_t len = 0;

	while (len < rest->len && !slice_has(separators, rest->ptr[len]))
		len++;

	struct slice part = slice_head(*rest, len);

	*rest = slice_skip(*rest, len + 1);
	return part;
}

/* Servers differ in the blanks and marks that they trim from a name. */
static bool names_action(struct slice key)
{
	uint8_t room[ACTION_LEN_MAX];
	struct buf plain = buf_over(room, sizeof(room));

	while (slice_starts(key, S("+")) || slice_starts(key, S("%20")))
		key = slice_skip(key,
				 slice_starts(key, S("+")) ? 1 : strlen("%20"));
	text_unpercent(&plain, slice_head(key, sizeof(room)));
	key = buf_slice(&plain);
	while (key.len > 0 && !ascii_is_alnum(key.ptr[0]))
		key = slice_skip(key, 1);
	while (key.len > 0 && !ascii_is_alnum(key.ptr[key.len - 1]))
		key.len--;
	return slice_eq_nocase(key, S("Action")) ||
	       slice_eq_nocase(key, S("Operation"));
}

/* A body that is no form is searched too, for a server that reads it as one. */
static int check_form(struct search *s, struct slice form, bool is_form)
{
	while (form.len > 0) {
		struct slice value = cut_any(&form, S("&;"));
		uint8_t room[ACTION_LEN_MAX];
		struct buf action = buf_over(room, sizeof(room));

		if (!names_action(slice_cut(&value, '=')))
			continue;
		text_unpercent(&action, slice_head(value, sizeof(room)));
		value = buf_slice(&action);
		if (!is_form)
			value = cut_any(&value, S("\" +\\"));
		if ((is_form || is_word(value)) && check_action(s, value) < 0)
			return -1;
	}
	return 0;
}

/* PREFIX.ACTION, where the prefix may have dots. */
static int check_targets(struct search *s)
{
	for (const struct http_field *f = NULL;
	     (f = http_next(s->m->head, S("x-amz-target"), f));) {
		struct slice rest = f->value, action = rest;

		if (slice_has(rest, ','))
			return unclear(s, "it has several targets");
		while (rest.len > 0)
			action = slice_cut(&rest, '.');
		if (check_action(s, action) < 0)
			return -1;
	}
	return 0;
}

/* Smithy's RPC: /service/NAME/operation/ACTION. Empty for any other path. */
static struct slice action_in_path(struct slice path)
{
	if (!slice_starts(path, S("/service/")))
		return S("");
	path = slice_skip(path, strlen("/service/"));
	slice_cut(&path, '/');
	return slice_eq(slice_cut(&path, '/'), S("operation")) ? path : S("");
}

static bool is_plain_form(const struct http_msg *head, struct slice body)
{
	struct slice rest = http_value(head, S("content-type"));
	struct slice type = slice_trim(slice_cut(&rest, ';'));

	for (size_t i = 0; i < body.len; i++)
		if (body.ptr[i] <= ' ' || body.ptr[i] > '~')
			return false;
	rest = slice_trim(rest);
	return slice_eq_nocase(type, S("application/x-www-form-urlencoded")) &&
	       (rest.len == 0 || slice_eq_nocase(rest, S("charset=utf-8")));
}

/* With these, the action is in X-Amz-Target or the path. */
static bool is_document(const struct http_msg *head)
{
	struct slice type = http_value(head, S("content-type"));

	return slice_starts(type, S("application/x-amz-json-")) ||
	       slice_starts(type, S("application/x-amz-cbor-")) ||
	       slice_eq(type, S("application/cbor"));
}

static int check_rpc(struct search *s)
{
	const struct http_msg *head = s->m->head;
	const struct http_field *type =
		http_next(head, S("content-type"), NULL);
	struct slice action = action_in_path(s->path), body = s->m->body;
	bool is_form = is_plain_form(head, body);

	if (action.len == 0 && !slice_eq(s->path, S("/")))
		return unclear(s, "its path is not /");
	if (http_next(head, S("content-encoding"), NULL) != NULL ||
	    (type != NULL && http_next(head, type->name, type) != NULL))
		return unclear(s, "its body is encoded, or has two types");
	if (check_targets(s) < 0 ||
	    (action.len > 0 && check_action(s, action) < 0))
		return -1;
	if (body.len > 0 && !is_form &&
	    (s->nactions == 0 || !is_document(head)))
		return unclear(s, "its body is not a plain form");
	if (check_form(s, s->query, true) < 0 ||
	    check_form(s, body, is_form) < 0)
		return -1;
	return s->nactions > 0 ? 0 : unclear(s, "it names no action");
}

static bool is_marked(const struct search *s, const struct path *path,
		      struct slice mark)
{
	if (slice_starts(mark, S("/"))) {
		AUTO(buf_fini) struct buf key = buf_new(s->path.len);

		/* Any other reading is an object's key, which may be anything.
		 */
		text_unpercent(&key, s->path);
		return slice_starts_nocase(buf_slice(&key), mark);
	}
	if (slice_starts(mark, S("?"))) {
		for (struct slice rest = s->query; rest.len > 0;) {
			struct slice pair = cut_any(&rest, S("&;"));

			if (aws_name_is(slice_cut(&pair, '='),
					slice_skip(mark, 1)))
				return true;
		}
		return false;
	}
	for (struct slice rest = path->decoded; rest.len > 0;)
		if (slice_eq_nocase(slice_trim(cut_any(&rest, S("/\\;?#\0"))),
				    mark))
			return true;
	return false;
}

static int check_rest(struct search *s)
{
	struct slice action = action_in_path(s->path);
	struct path path;

	path_read(s->m->head->target, &path);
	if (path.opaque && !sigv4_is_s3(s->m->service))
		return unclear(s, "its path can be read in several ways");
	for (struct slice rest = slice_str(s->service->calls); rest.len > 0;) {
		struct slice mark = slice_cut(&rest, ' ');
		struct slice call = slice_cut(&mark, '=');

		if (is_marked(s, &path, mark.len > 0 ? mark : call) &&
		    permit(s, call) < 0)
			return -1;
	}
	if (check_targets(s) < 0 || check_action(s, action) < 0)
		return -1;
	return check_form(s, s->query, true);
}

static bool has_form(const struct http_msg *head)
{
	for (const struct http_field *f = NULL;
	     (f = http_next(head, S("content-type"), f));)
		if (slice_starts_nocase(f->value,
					S("application/x-www-form")) ||
		    slice_starts_nocase(f->value, S("multipart/")))
			return true;
	return false;
}

/*
 * S3's look-alikes serve STS and IAM at /, some whatever the scope. S3's one
 * signed POST there deletes from the bucket that the host names, and is XML.
 */
static bool may_be_rpc(const struct search *s)
{
	const struct http_msg *head = s->m->head;

	for (struct slice rest = s->query; rest.len > 0;) {
		struct slice pair = cut_any(&rest, S("&;"));

		if (names_action(slice_cut(&pair, '=')))
			return true;
	}
	return slice_eq(head->method, S("POST")) &&
	       (!slice_starts(s->query, S("delete")) || has_form(head));
}

int aws_minting_check(struct aws_minting *m, struct refusal *why)
{
	struct search s = {m, find_service(m->service), why,
			   .query = m->head->target};

	s.path = slice_cut(&s.query, '?');
	if (s.service == NULL)
		return 0;

	bool at_root = slice_eq(s.path, S("/"));

	if (sigv4_is_s3(m->service) && at_root && may_be_rpc(&s))
		return unclear(&s, "it is no call of S3's");
	if (s.service->style == BY_ACTION ||
	    (s.service->style == BY_EITHER && at_root))
		return check_rpc(&s);
	return check_rest(&s);
}
